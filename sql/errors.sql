-- Data errors are PostgreSQL's own, and only rows that count can raise them.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;
\set VERBOSITY sqlstate

CREATE TABLE hazard (k int, i2 int2, i4 int4, i8 int8, f float8, n numeric, divisor int);
INSERT INTO hazard SELECT i % 2, i, i, i, i, i, 1 FROM generate_series(1, 100) i;
INSERT INTO hazard VALUES (2, -32768, -2147483648, -9223372036854775808, 1e308, 1e12, 0);

SELECT sum(i4 / divisor) FROM hazard;
SELECT sum(i4 % divisor) FROM hazard;
SELECT sum(f / divisor) FROM hazard;
SELECT sum(n / divisor) FROM hazard;
SELECT count(*) FROM hazard WHERE 1 / divisor = 1;
SELECT count(*) FROM hazard GROUP BY 1 / divisor;
SELECT k FROM hazard GROUP BY k HAVING 1 / sum(divisor) = 0;

SELECT sum(i2 + i2) FROM hazard;
SELECT sum(i4 - 1) FROM hazard;
SELECT sum(i8 * 2) FROM hazard;
SELECT sum(-i4) FROM hazard;
SELECT sum(abs(i8)) FROM hazard;
SELECT sum(i4 / -1) FROM hazard;
SELECT max(f * 10) FROM hazard;
SELECT max(1e-300::float8 / f) FROM hazard;
SELECT sum(i4::int2) FROM hazard;
SELECT sum(f::int8) FROM hazard;
SELECT max(f::float4) FROM hazard;
SELECT sum(n::int4) FROM hazard;
SELECT sum(n::numeric(6, 2)) FROM hazard;

\set VERBOSITY terse
SELECT sum(i4 / divisor) FROM hazard;
SELECT sum(i4 - 1) FROM hazard;

SELECT sum(i4 / divisor), sum(i4 - 1) FROM hazard WHERE k < 2;
SELECT sum(i4 / divisor) FILTER (WHERE divisor <> 0) FROM hazard;
SELECT sum(CASE WHEN divisor = 0 THEN 0 ELSE i4 / divisor END) FROM hazard;
SELECT sum(coalesce(k, i4 / divisor)) FROM hazard;
SELECT count(*) FILTER (WHERE divisor = 0 OR i4 / divisor > 50) FROM hazard;
DELETE FROM hazard WHERE k = 2;
SELECT sum(i4 / divisor) FROM hazard;

DROP TABLE hazard;
