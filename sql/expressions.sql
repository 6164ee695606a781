-- Expressions in keys, arguments and filters.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;

CREATE TABLE operand (a int, b int2, f float8, n numeric(6, 2), p bool, q bool, t text COLLATE "C");
INSERT INTO operand
SELECT i - 7, nullif(i % 5 - 2, 2), (i - 7) / 2.0, (i - 7) * 0.25,
       (ARRAY[true, false, NULL])[1 + i % 3], (ARRAY[true, false, NULL])[1 + i / 3 % 3], 't' || i % 4
FROM generate_series(0, 17) i;

-- Arithmetic. Integer division truncates toward zero.
SELECT sum(a + b), sum(a - b), sum(a * b), sum(-a), sum(abs(a)), sum(a / 3), sum(a % 3), sum(a % -1)
FROM operand;
SELECT sum(n + a), sum(n * n), sum(n * (1 - b * 0.01)), sum(n / 4), sum(f * f - a), sum(f / 4)
FROM operand;

-- Casts. Floats round half to even, and numerics half away from zero.
SELECT f::int AS from_float, min(f), max(f) FROM operand WHERE f BETWEEN -2 AND 3 GROUP BY 1 ORDER BY 1;
SELECT n::int AS from_numeric, min(n), max(n) FROM operand GROUP BY 1 ORDER BY 1;
SELECT sum(a::int8 * 1000000000), sum(a::float4), sum(a::numeric), sum(n::numeric(5, 1)), sum(p::int)
FROM operand;

-- Three-valued logic
SELECT p, q, p AND q AS "and", p OR q AS "or", NOT p AS "not", p IS DISTINCT FROM q AS "distinct", count(*)
FROM operand GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2;
SELECT count(*) FILTER (WHERE b IS NULL) AS "is null",
       count(*) FILTER (WHERE b IN (0, 1, NULL)) AS "in",
       count(*) FILTER (WHERE b NOT IN (0, 1)) AS "not in",
       count(*) FILTER (WHERE b NOT IN (0, NULL)) AS "not in null",
       count(*) FILTER (WHERE t IN ('t1', 'absent')) AS "text in",
       count(*) FILTER (WHERE p IS NOT TRUE) AS "not true"
FROM operand;

-- Comparisons across types
SELECT count(*) FILTER (WHERE a < b) AS ints, count(*) FILTER (WHERE b < 4294967296) AS wide,
       count(*) FILTER (WHERE n >= 0.255) AS scales, count(*) FILTER (WHERE f = b) AS mixed,
       count(*) FILTER (WHERE t > 't1') AS texts
FROM operand;

SELECT CASE WHEN a < 0 THEN 'below' WHEN a > 0 THEN 'above' END AS side,
       sum(CASE b WHEN 1 THEN n ELSE 1 END), sum(coalesce(b, 100)), count(nullif(b, 0))
FROM operand GROUP BY 1 ORDER BY 1;

-- What the device lacks is computed beneath it.
SELECT upper(t), sum(length(t || a)) FROM operand WHERE t ~ '[12]' GROUP BY 1 ORDER BY 1;

DROP TABLE operand;
