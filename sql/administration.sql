-- Settings, EXPLAIN, and the functions and views that manage the service.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
\set VERBOSITY sqlstate

SHOW gpuagg.mode;
SET gpuagg.mode = sometimes;
SET gpuagg.batch_rows = 0;
SET gpuagg.cache_size = '1GB';
SET gpuagg.no_such_setting = 1;

SELECT device IN ('gpu', 'cpu') AS device, service_pid <> pg_backend_pid() AS own_process,
       memory_used <= memory_limit AS memory, cache_used <= cache_limit AS cache,
       version = (SELECT extversion FROM pg_extension WHERE extname = 'gpuagg') AS version,
       device = 'cpu' OR no_gpu_reason IS NULL AS reason
FROM gpuagg_status();

CREATE TABLE visit (page int, seconds int, path point);
INSERT INTO visit SELECT i % 10, i FROM generate_series(1, 1000) i;
CREATE VIEW visit_view AS TABLE visit;
VACUUM ANALYZE visit;

CREATE FUNCTION node_of(query text) RETURNS jsonb LANGUAGE plpgsql SET gpuagg.mode = require AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, '$.** ? (@."Custom Plan Provider" == "GpuAgg")');
END $$;
CREATE VIEW explained AS
SELECT node ?& '{Device,Group Key,Strategy,Batches,Bytes Sent,Bytes Received,Table Growths}' AS complete,
       node -> 'Streamed Rows' AS streamed, node -> 'Resident Rows' AS resident,
       node -> 'Groups' AS groups, node -> 'Returned Groups' AS returned
FROM node_of('SELECT page, sum(seconds) FROM visit GROUP BY page HAVING sum(seconds) > 50300') node;
CREATE VIEW loaded AS
SELECT attname, rows, blocks = table_blocks AS all_blocks, resident_share, bytes > 0 AS has_bytes
FROM gpuagg_resident WHERE relation = 'visit'::regclass ORDER BY attname;

SET gpuagg.residency = off;
TABLE explained;
TABLE loaded;
RESET gpuagg.residency;
SELECT gpuagg_prewarm('visit', '{page,seconds}');
TABLE explained;
TABLE loaded;
SELECT gpuagg_evict('visit') > 0 AS freed;
TABLE loaded;

SELECT gpuagg_prewarm('visit', '{no_such_column}');
SELECT gpuagg_prewarm('visit_view');

-- A role that cannot read a table can neither load it nor evict it.
CREATE ROLE regress_gpuagg_visitor;
SET ROLE regress_gpuagg_visitor;
SELECT gpuagg_prewarm('visit');
SELECT gpuagg_evict('visit');
SET gpuagg.range_blocks = 1;
RESET ROLE;

DROP ROLE regress_gpuagg_visitor;
DROP VIEW loaded, explained, visit_view;
DROP FUNCTION node_of;
DROP TABLE visit;
