-- The node under cursors, prepared statements, subqueries and data changes.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;

CREATE TABLE reading (k int, v int, t text);
INSERT INTO reading SELECT i % 4, i, 't' || i % 3 FROM generate_series(1, 400) i;
VACUUM ANALYZE reading;

-- Several cursors at once, one of them scrolling and one outliving its transaction
BEGIN;
DECLARE sums SCROLL CURSOR FOR SELECT k, sum(v) FROM reading GROUP BY k ORDER BY k;
DECLARE counts SCROLL CURSOR FOR SELECT count(*) FROM reading GROUP BY k;
DECLARE held CURSOR WITH HOLD FOR SELECT k, max(v) FROM reading GROUP BY k ORDER BY k;
DECLARE unread CURSOR FOR SELECT count(*) FROM reading;
FETCH 2 sums;
FETCH LAST counts;
FETCH 1 held;
FETCH BACKWARD 1 sums;
FETCH BACKWARD ALL counts;
COMMIT;
FETCH ALL held;
CLOSE held;

-- One generic plan with different parameters, before and after the table changes
SET plan_cache_mode = force_generic_plan;
PREPARE scaled (int, numeric, text) AS
SELECT k, sum(v * $2) FROM reading WHERE v > $1 AND t <> $3 GROUP BY k HAVING max(v) > $1 + 2 ORDER BY k;
EXECUTE scaled (0, 1, 't0');
EXECUTE scaled (395, 0.125, 'absent');
EXECUTE scaled (NULL, 1, 't0');
EXECUTE scaled (395, NULL, 't1');
ALTER TABLE reading ALTER v TYPE int8;
EXECUTE scaled (395, 0.125, 'absent');
SET gpuagg.mode = off;
EXECUTE scaled (395, 0.125, 'absent');
SET gpuagg.mode = require;

-- Rescans with a parameter in the filter, an argument, a key, HAVING and the child plan
SELECT x, (SELECT sum(v) FROM reading WHERE k = x) AS filter,
       (SELECT sum(v * x) FROM reading) AS argument,
       (SELECT count(*) FROM reading GROUP BY v % x ORDER BY 1 LIMIT 1) AS key,
       (SELECT k FROM reading GROUP BY k HAVING min(v) = x) AS "having",
       (SELECT sum(i) FROM generate_series(1, x) i) AS child
FROM generate_series(1, 5) x;
SELECT x, s.* FROM generate_series(1, 2) x,
LATERAL (SELECT t, count(*) FROM reading WHERE k < x GROUP BY t) s ORDER BY 1, 2;

-- A rescan with no parameter, and a value from an initial plan
SET enable_material = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT * FROM generate_series(1, 3) x LEFT JOIN (SELECT k, min(v) FROM reading GROUP BY k) s ON k = x
ORDER BY x;
SELECT k, count(*) FROM reading WHERE v > (SELECT avg(v) FROM reading) GROUP BY k ORDER BY k;

-- Inside a function and inside statements that write
CREATE FUNCTION total(wanted int) RETURNS numeric LANGUAGE plpgsql AS
$$ BEGIN RETURN (SELECT sum(v) FROM reading WHERE k = wanted); END $$;
SELECT total(0), total(1), total(9);
CREATE TABLE summary AS SELECT k, count(*) AS n FROM reading GROUP BY k;
UPDATE summary s SET n = n + (SELECT sum(v) FROM reading r WHERE r.k = s.k);
INSERT INTO summary SELECT -1, sum(n) FROM summary;
SELECT * FROM summary ORDER BY k;

DROP FUNCTION total;
DROP TABLE reading, summary;
