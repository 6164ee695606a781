-- The gpu_* aggregates ask for offload whatever the cost, and need no preloading.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
\pset null (null)

CREATE TABLE tally (k int, i2 int2, i4 int4, i8 int8, f4 float4, f8 float8, n numeric, d date, t text);
INSERT INTO tally SELECT i % 2, v, v, v, v, v, v * 0.5, date '2020-01-01' + v, v
FROM generate_series(1, 20) i, nullif(i, 7) v;
CREATE FUNCTION is_offloaded(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN plan @? '$.** ? (@."Custom Plan Provider" == "GpuAgg" && !exists(@.Fallback))';
END $$;

-- The first query of a new session
\connect
SELECT is_offloaded('SELECT k, gpu_sum(i4) FROM tally GROUP BY k');
SELECT is_offloaded('SELECT k, sum(i4) FROM tally GROUP BY k');

SET gpuagg.mode = require;
SELECT k, gpu_count(*), gpu_count(t), gpu_sum(i4), gpu_avg(n), gpu_min(f8), gpu_max(i8)
FROM tally GROUP BY k ORDER BY k;

-- With the node off they are ordinary aggregates, serial or parallel.
SET gpuagg.mode = off;
SELECT is_offloaded('SELECT k, gpu_sum(i4) FROM tally GROUP BY k');
SELECT k, gpu_count(*), gpu_count(t), gpu_sum(i4), gpu_avg(n), gpu_min(f8), gpu_max(i8)
FROM tally GROUP BY k ORDER BY k;
SELECT i4, gpu_sum(i4) OVER (ORDER BY i4 ROWS 1 PRECEDING) FROM tally WHERE i4 < 4;

-- Each has the value and the type of its built-in counterpart. A difference is printed.
CREATE PROCEDURE compare_with_builtins() LANGUAGE plpgsql AS $$
DECLARE
    call text;
    ours text;
    theirs text;
BEGIN
    FOR call IN
        SELECT format('%s(%s)', f, c)
        FROM unnest('{count,sum,avg,min,max}'::text[]) f, unnest('{i2,i4,i8,f4,f8,n,d}'::text[]) c
        WHERE c <> 'd' OR f NOT IN ('sum', 'avg')
    LOOP
        EXECUTE format('SELECT (gpu_%1$s, pg_typeof(gpu_%1$s))::text, (%1$s, pg_typeof(%1$s))::text FROM tally', call)
        INTO ours, theirs;
        IF ours <> theirs THEN
            RAISE WARNING 'gpu_% is %, not %', call, ours, theirs;
        END IF;
    END LOOP;
END $$;
CALL compare_with_builtins();
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
CALL compare_with_builtins();
RESET ALL;
SET gpuagg.mode = require;
CALL compare_with_builtins();

-- Beside an aggregate that the node lacks
SET gpuagg.mode = auto;
SELECT gpu_sum(i4), bool_and(i4 > 0) FROM tally;

DROP PROCEDURE compare_with_builtins;
DROP FUNCTION is_offloaded;
DROP TABLE tally;
