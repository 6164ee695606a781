-- gpu_median as an ordinary aggregate
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
\pset null (null)
SET gpuagg.mode = off;

SELECT gpu_median(x), gpu_median(x) FILTER (WHERE x < 10) AS of_two, gpu_median(x) FILTER (WHERE false) AS of_none,
       gpu_median(NULL) AS of_nulls
FROM unnest('{10,NULL,1,2}'::int[]) x;

-- Small groups, a large one, one of NULLs, and every pair and triple of special values
CREATE TABLE readings (k int, x float8) WITH (parallel_workers = 2);
INSERT INTO readings SELECT floor(sqrt(i)) * 2 + (i % 5 = 0)::int, hashint4(i) / 7e3::float8 FROM generate_series(1, 1600) i;
INSERT INTO readings SELECT -1, nullif(hashint4(i) % 1000, 0) * 0.1 FROM generate_series(1, 30000) i;
INSERT INTO readings VALUES (-2, NULL);
WITH special AS (SELECT unnest('{NaN,Infinity,-Infinity,1.7e308,-1.7e308,5e-324,1e-323,0,0.1,NULL}'::float8[]) x)
INSERT INTO readings SELECT 1000 + row_number() OVER (), unnest(ARRAY[a.x, b.x, c.x]) FROM special a, special b, special c;
ANALYZE readings;

CREATE TABLE wanted AS SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY x) AS median FROM readings GROUP BY k;
CREATE VIEW medians AS SELECT k, gpu_median(x) AS median FROM readings GROUP BY k;
CREATE VIEW comparison AS
SELECT count(*) AS groups, count(*) FILTER (WHERE float8send(w.median) IS DISTINCT FROM float8send(m.median)) AS wrong
FROM wanted w FULL JOIN medians m USING (k);

SET max_parallel_workers_per_gather = 0;
TABLE comparison;
SET work_mem = '64kB';
SET enable_sort = off;
TABLE comparison;
RESET work_mem;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) TABLE medians;
TABLE comparison;

-- Frames that grow by one row or by many, and that move
SELECT count(*) AS frames, count(*) FILTER (WHERE ours IS DISTINCT FROM
           (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM unnest(frame) x)) AS wrong
FROM (SELECT gpu_median(x) OVER growing, array_agg(x) OVER growing, gpu_median(x) OVER peers, array_agg(x) OVER peers,
             gpu_median(x) OVER moving, array_agg(x) OVER moving
      FROM readings WHERE k BETWEEN -2 AND 40 AND k <> -1
      WINDOW growing AS (ORDER BY k ROWS UNBOUNDED PRECEDING), peers AS (ORDER BY k),
             moving AS (ORDER BY k ROWS 3 PRECEDING)) w (a, b, c, d, e, f),
     LATERAL (VALUES (a, b), (c, d), (e, f)) v (ours, frame);

DROP VIEW comparison, medians;
DROP TABLE readings, wanted;
