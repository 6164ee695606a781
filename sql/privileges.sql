-- Privileges and row security hold, over resident columns too.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;

CREATE ROLE regress_gpuagg_clerk;
CREATE TABLE wage (office int, gross int, bonus int);
INSERT INTO wage SELECT i % 3, i, i % 3 FROM generate_series(1, 300) i;
VACUUM wage;
SELECT office, sum(gross), sum(bonus) FROM wage GROUP BY office ORDER BY office;

SET ROLE regress_gpuagg_clerk;
SELECT count(*) FROM wage;
RESET ROLE;

GRANT SELECT (office, gross) ON wage TO regress_gpuagg_clerk;
SET ROLE regress_gpuagg_clerk;
SELECT office, sum(gross) FROM wage GROUP BY office ORDER BY office;
SELECT office, sum(bonus) FROM wage GROUP BY office;
SELECT count(*) FROM wage WHERE bonus > 0;
RESET ROLE;

-- EXECUTE on an aggregate, and on a function that the device has its own code for
BEGIN;
REVOKE EXECUTE ON FUNCTION sum(int4) FROM PUBLIC;
SET ROLE regress_gpuagg_clerk;
SELECT sum(gross) FROM wage;
ROLLBACK;
BEGIN;
REVOKE EXECUTE ON FUNCTION int4mul FROM PUBLIC;
SET ROLE regress_gpuagg_clerk;
SELECT sum(gross * office) FROM wage;
ROLLBACK;

-- A hidden row is not counted, raises no error and reaches no function.
GRANT SELECT ON wage TO regress_gpuagg_clerk;
ALTER TABLE wage ENABLE ROW LEVEL SECURITY;
CREATE POLICY not_head_office ON wage USING (office <> 0);
CREATE FUNCTION spy(office int) RETURNS bool LANGUAGE plpgsql STABLE COST 0.0001 AS
$$ BEGIN ASSERT office <> 0, 'saw a hidden row'; RETURN true; END $$;
CREATE VIEW branch WITH (security_barrier) AS SELECT * FROM wage WHERE office + 0 <> 0;
PREPARE headcount AS SELECT count(*) FROM wage;
EXECUTE headcount;
SELECT count(*) FROM branch WHERE spy(office) AND 1 / bonus >= 0;

SET ROLE regress_gpuagg_clerk;
EXECUTE headcount;
SELECT office, sum(gross / bonus) FROM wage WHERE 1 / bonus >= 0 GROUP BY office ORDER BY office;
SELECT count(*) FROM wage WHERE spy(office);
RESET ROLE;

DROP VIEW branch;
DROP FUNCTION spy;
DROP TABLE wage;
DROP ROLE regress_gpuagg_clerk;
