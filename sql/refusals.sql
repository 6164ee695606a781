-- A shape that is not supported is left to PostgreSQL, with the reason on request.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)

CREATE TYPE grade AS ENUM ('pass', 'merit');
CREATE TABLE exam (k int, v int, t text, e grade, span interval, n numeric);
INSERT INTO exam SELECT i % 2, i, 't' || i, 'pass', i * interval '1 h', 1e50 + i FROM generate_series(1, 6) i;
CREATE SEQUENCE ticket;

SET gpuagg.mode = require;
\set VERBOSITY terse
SELECT corr(DISTINCT k, v) FROM exam;
SELECT sum(v ORDER BY v) FROM exam;
SELECT string_agg(t, '') FROM exam;
SELECT max(ARRAY[v]) FROM exam;
SELECT percentile_cont(k / 2.0) WITHIN GROUP (ORDER BY v) FROM exam GROUP BY k;
SELECT mode() WITHIN GROUP (ORDER BY t USING ~<~) FROM exam;
SELECT gpu_top_k(v, 129) FROM exam;
SELECT count(DISTINCT span) FROM exam;
SELECT count(*) FROM exam GROUP BY span;
SELECT count(*) FROM exam GROUP BY CUBE (k, v, t, e, n, k + 1, k + 2, k + 3, k + 4);
SELECT sum(nextval('ticket')) FROM exam;
SELECT count(*) FROM exam WHERE random() < 2;
\echo :LAST_ERROR_SQLSTATE

-- Found only at run time
SELECT sum(n) FROM exam;
\echo :LAST_ERROR_SQLSTATE

-- A query that does not aggregate is no concern of require's.
SELECT v FROM exam WHERE v = 1;

SET gpuagg.mode = force;
SELECT count(DISTINCT k), min(t), sum(nextval('ticket')) FROM exam;
SELECT sum(n) FROM exam;
DO $$ BEGIN EXECUTE 'EXPLAIN SELECT sum(v ORDER BY v) FROM exam'; END $$;
DO $$ BEGIN EXECUTE 'EXPLAIN VERBOSE SELECT sum(v ORDER BY v) FROM exam'; END $$;

-- A user's aggregate is not taken for the built-in one of the same name.
CREATE AGGREGATE public.sum(int) (sfunc = int4mul, stype = int);
SELECT public.sum(v), pg_catalog.sum(v) FROM exam;

DROP AGGREGATE public.sum(int);
DROP SEQUENCE ticket;
DROP TABLE exam;
DROP TYPE grade;
