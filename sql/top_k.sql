-- gpu_top_k as an ordinary aggregate
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
\pset null (null)
SET gpuagg.mode = off;

SELECT gpu_top_k(x, 1) AS one, gpu_top_k(x, 3) AS three, gpu_top_k(x, 10000) AS all,
       gpu_top_k(x, 3) FILTER (WHERE x IS NULL) AS of_nulls, gpu_top_k(x, 3) FILTER (WHERE false) AS of_none
FROM unnest('{2,7,NULL,-1,7,4}'::int[]) x;
SELECT gpu_top_k(x, 3) FROM unnest('{1,NaN,-Infinity,Infinity}'::float8[]) x;
SELECT gpu_top_k(x COLLATE "C", 2), gpu_top_k(x COLLATE "und-x-icu", 2) FROM unnest('{a,B,c,D}'::text[]) x;
SELECT x, gpu_top_k(x, 2) OVER (ROWS UNBOUNDED PRECEDING), gpu_top_k(x, 2) OVER (ROWS 2 PRECEDING)
FROM unnest('{NULL,e,a,f,b,c,a,g}'::text[]) x;
SELECT k, gpu_top_k(x, k) FROM generate_series(1, 2) k, generate_series(1, 5) x GROUP BY k ORDER BY k;

SELECT gpu_top_k(1, NULL);
SELECT gpu_top_k(NULL::int, 0);
SELECT gpu_top_k(1, 10001);
SELECT gpu_top_k(x, x) FROM generate_series(1, 2) x;
SELECT gpu_top_k(point(1, 2), 1);

-- Values of every kind of storage. `long` is compressed or out of line in some rows.
CREATE TYPE grade AS ENUM ('poor', 'good');
ALTER TYPE grade ADD VALUE 'fair' BEFORE 'good';
CREATE DOMAIN serial_no AS int8;
CREATE TABLE entries WITH (parallel_workers = 2) AS
SELECT i % 7 AS k, CASE WHEN i % 7 > 0 THEN h END::int2 AS small, h::serial_no AS serial, h * 0.5::float8 AS float,
       h * 0.25 AS exact, md5(h::text)::uuid AS uuid, h * interval '1 min' AS span,
       (enum_range(NULL::grade))[1 + abs(h) % 3] AS grade, h::varchar AS short,
       (chr(65 + abs(h) % 58) || h) COLLATE "und-x-icu" AS word,
       CASE i % 100 WHEN 0 THEN repeat('z' || h, 3000)
                    WHEN 1 THEN (SELECT 'z' || string_agg(md5((i + j)::text), '') FROM generate_series(1, 200) j)
                    ELSE h::text END AS long
FROM generate_series(1, 3000) i, LATERAL (SELECT hashint4(i) % 500) hashed (h);
ANALYZE entries;

-- Counts the groups that differ from a sorted array_agg.
CREATE FUNCTION compare(OUT groups int, OUT wrong int) LANGUAGE plpgsql AS $$
DECLARE
    argument text;
    size int;
    these record;
BEGIN
    groups := 0;
    wrong := 0;
    FOREACH argument IN ARRAY '{small,serial,float,exact,uuid,span,grade,short,word,long,"ROW(grade, long)"}'::text[] LOOP
        FOREACH size IN ARRAY '{1,20,500}'::int[] LOOP
            EXECUTE format(
                'SELECT count(*) AS groups, count(*) FILTER (WHERE ours::text IS DISTINCT FROM sorted[:%2$s]::text) AS wrong '
                'FROM (SELECT k, gpu_top_k(%1$s, %2$s) AS ours FROM entries GROUP BY k) a FULL JOIN '
                '(SELECT k, array_agg(%1$s ORDER BY %1$s DESC) FILTER (WHERE %1$s IS NOT NULL) AS sorted '
                'FROM entries GROUP BY k) b USING (k)', argument, size) INTO these;
            groups := groups + these.groups;
            wrong := wrong + these.wrong;
        END LOOP;
    END LOOP;
END $$;

SET max_parallel_workers_per_gather = 0;
SELECT * FROM compare();

-- 20 MB of ascending values, each of which displaces an earlier one, leave the group small.
CREATE FUNCTION peak_kilobytes(query text) RETURNS int LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN plan #> '{0,Plan,Peak Memory Usage}';
END $$;
SELECT peak_kilobytes('SELECT gpu_top_k(lpad(i::text, 1000), 5) FROM generate_series(1, 20000) i GROUP BY i > 0') < 500
    AS is_small;

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT k, gpu_top_k(word, 3) FROM entries GROUP BY k;
SELECT * FROM compare();

-- Partial results with different k
CREATE TABLE halves (k int) PARTITION BY LIST (k);
CREATE TABLE half_1 PARTITION OF halves FOR VALUES IN (1);
CREATE TABLE half_2 PARTITION OF halves FOR VALUES IN (2);
INSERT INTO halves VALUES (1), (2);
SET max_parallel_workers_per_gather = 0;
SET enable_partitionwise_aggregate = on;
EXPLAIN (COSTS OFF) SELECT gpu_top_k(k, k) FROM halves;
SELECT gpu_top_k(k, k) FROM halves;

DROP FUNCTION compare, peak_kilobytes;
DROP TABLE entries, halves;
DROP DOMAIN serial_no;
DROP TYPE grade;
