-- The similarity index: its operators, catalog entries, limits and refusals.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
CREATE EXTENSION gpuagg_trgm CASCADE;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)

SELECT a, b, a <~> b AS jaccard, a <#> b AS overlap
FROM (VALUES ('word', 'Word!'), ('word', 'two words'), ('word', 'x'), ('', ''), ('word', NULL)) v(a, b);
SELECT a, b, a <~> b AS jaccard, a <#> b AS overlap
FROM (VALUES ('{1,2,2,NULL}'::int[], '{{2},{3}}'::int[]), ('{}', '{}'), ('{NULL}', '{NULL}')) v(a, b);

CREATE TABLE bird (id int, name text, rings int[]);
INSERT INTO bird VALUES (1, 'marsh tit', '{1,2}'), (2, 'marsh harrier', '{2}'), (3, 'hen harrier', '{}'),
    (4, NULL, NULL), (5, 'wren', '{2,3,4}');
CREATE INDEX bird_name ON bird USING gpuagg (name gpuagg_trgm_ops);
CREATE INDEX bird_rings ON bird USING gpuagg (rings) WITH (codec = delta_varint);
SET enable_seqscan = off;
SET enable_sort = off;
SET gpuagg.mode = require;

EXPLAIN (COSTS OFF) SELECT id FROM bird ORDER BY name <-> 'marsh harier' LIMIT 5;
SELECT id, name <-> 'marsh harier' AS distance FROM bird ORDER BY 2 LIMIT 5;
EXPLAIN (COSTS OFF) SELECT id FROM bird ORDER BY rings <#> '{2,3}', id DESC LIMIT 5;
SELECT id, rings <#> '{2,3}' AS distance FROM bird ORDER BY 2, id DESC LIMIT 5;
EXPLAIN (COSTS OFF) SELECT id FROM bird WHERE name % 'harrier' ORDER BY name <-> 'harrier' LIMIT 5;
SELECT id FROM bird WHERE name % 'harrier' ORDER BY name <-> 'harrier' LIMIT 5;
SELECT * FROM gpuagg_topk('bird_name', '{hen,NULL,marsh}', 2);
SELECT * FROM gpuagg_topk('bird_rings', ARRAY['{2}', '{4,3}'], 5, max_distance => 0.5);

-- Operator classes
SELECT opcname, amvalidate(c.oid) FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE amname = 'gpuagg' ORDER BY opcname;
SELECT property, pg_index_column_has_property('bird_name', 1, property)
FROM unnest('{orderable,distance_orderable,returnable,search_nulls}'::text[]) property;

CREATE OPERATOR CLASS wrong_strategy_ops FOR TYPE text USING gpuagg AS OPERATOR 5 <~> FOR ORDER BY float_ops;
CREATE OPERATOR CLASS wrong_purpose_ops FOR TYPE text USING gpuagg AS OPERATOR 20 =;
CREATE OPERATOR CLASS wrong_type_ops FOR TYPE point USING gpuagg AS OPERATOR 20 <-> FOR ORDER BY float_ops;
CREATE OPERATOR CLASS empty_ops FOR TYPE text USING gpuagg AS STORAGE text;
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'wrong_strategy_ops';
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'wrong_purpose_ops';
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'wrong_type_ops';
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'empty_ops';
CREATE INDEX ON bird USING gpuagg (point(id, id) wrong_type_ops);
DROP OPERATOR FAMILY wrong_strategy_ops USING gpuagg;
DROP OPERATOR FAMILY wrong_purpose_ops USING gpuagg;
DROP OPERATOR FAMILY wrong_type_ops USING gpuagg;
DROP OPERATOR FAMILY empty_ops USING gpuagg;

CREATE INDEX ON bird USING gpuagg (name) WITH (codec = zip);
CREATE INDEX ON bird USING gpuagg (name, rings);
CREATE UNIQUE INDEX ON bird USING gpuagg (name);

-- Values and probes at the limits, and past them
SET gpuagg.mode = off;
CREATE FUNCTION up_to(n int) RETURNS int[] RETURN ARRAY(SELECT generate_series(1, n));
INSERT INTO bird VALUES (6, repeat('-', 32 * 1024 * 1024 - 3) || 'owl', up_to(500000));
SELECT id, name <~> 'owl' AS distance FROM bird ORDER BY 2 LIMIT 1;
SELECT id, rings <#> up_to(500000) AS distance FROM bird ORDER BY 2 LIMIT 2;
INSERT INTO bird (name) VALUES (repeat('-', 32 * 1024 * 1024 + 1));
INSERT INTO bird (rings) VALUES (up_to(500001));
SELECT id FROM bird ORDER BY name <~> (SELECT repeat('-', 32 * 1024 * 1024 + 1)) LIMIT 1;
SELECT * FROM gpuagg_topk('bird_rings', ARRAY[up_to(500001)::text], 1);
DELETE FROM bird WHERE id = 6;
VACUUM (INDEX_CLEANUP ON) bird;
SET gpuagg.mode = require;

-- gpuagg_topk()'s arguments
SELECT * FROM gpuagg_topk('bird_name', '{hen}', 0)
UNION ALL SELECT * FROM gpuagg_topk('bird_name', '{}', 1)
UNION ALL SELECT * FROM gpuagg_topk('bird_name', '{NULL}', 1)
UNION ALL SELECT * FROM gpuagg_topk('bird_name', NULL, 1)
UNION ALL SELECT * FROM gpuagg_topk(NULL, '{hen}', 1);
SELECT * FROM gpuagg_topk('bird_name', '{hen}', -1);
SELECT * FROM gpuagg_topk('bird_name', '{hen}', 10001);
SELECT * FROM gpuagg_topk('bird_name', '{hen}', NULL);
SELECT * FROM gpuagg_topk('bird_rings', ARRAY['{hen}'], 1);
SELECT * FROM gpuagg_topk('bird', '{hen}', 1);
SELECT * FROM gpuagg_topk('pg_class_oid_index', '{hen}', 1);
SELECT * FROM gpuagg_topk(1, '{hen}', 1);

CREATE MATERIALIZED VIEW rare AS TABLE bird WITH NO DATA;
CREATE INDEX rare_name ON rare USING gpuagg (name);
SELECT * FROM gpuagg_topk('rare_name', '{hen}', 1);
REFRESH MATERIALIZED VIEW rare;
SELECT * FROM gpuagg_topk('rare_name', '{hen}', 1);

CREATE TABLE flock (name text) PARTITION BY LIST (name);
CREATE TABLE flock_rest PARTITION OF flock DEFAULT;
INSERT INTO flock SELECT name FROM bird;
CREATE INDEX flock_name ON ONLY flock USING gpuagg (name);
SELECT * FROM gpuagg_topk('flock_name', '{hen}', 1);
CREATE INDEX flock_rest_name ON flock_rest USING gpuagg (name);
ALTER INDEX flock_name ATTACH PARTITION flock_rest_name;
SELECT * FROM gpuagg_topk('flock_name', '{hen}', 1);

-- Residency and statistics
CREATE VIEW loaded AS
SELECT relation, attname, rows, resident_share, bytes > 0 AS has_bytes FROM gpuagg_resident
WHERE relation IN ('bird_name', 'flock_rest_name') ORDER BY relation;
GRANT SELECT ON loaded TO PUBLIC;
SELECT gpuagg_evict('bird_name') > 0 AS freed, gpuagg_evict('flock_name') > 0 AS freed;
TABLE loaded;
SELECT gpuagg_prewarm('bird_name'), gpuagg_prewarm('flock_name');
TABLE loaded;
REINDEX INDEX flock_rest_name;
TABLE loaded;
SELECT gpuagg_prewarm('bird_name', '{name}');
SELECT gpuagg_prewarm('pg_class_oid_index');

CREATE TABLE earlier AS TABLE gpuagg_stats;
SELECT * FROM gpuagg_topk('bird_name', '{wren,hen}', 1);
SELECT s.searches - e.searches AS searches, s.postings - e.postings AS postings,
       s.search_count_ms > e.search_count_ms AS timed
FROM gpuagg_stats s JOIN earlier e USING (device) WHERE s.searches > e.searches;

CREATE ROLE regress_gpuagg_watcher;
SET ROLE regress_gpuagg_watcher;
TABLE loaded;
SELECT gpuagg_evict('bird_name');
SELECT postings, search_load_ms, search_count_ms, search_merge_ms FROM gpuagg_stats WHERE searches > 0;
RESET ROLE;
GRANT SELECT ON bird TO regress_gpuagg_watcher;
SET ROLE regress_gpuagg_watcher;
TABLE loaded;
RESET ROLE;
ALTER TABLE bird ENABLE ROW LEVEL SECURITY;
SET ROLE regress_gpuagg_watcher;
TABLE loaded;
SELECT gpuagg_prewarm('bird_name');
RESET ROLE;

DROP VIEW loaded;
DROP MATERIALIZED VIEW rare;
DROP TABLE bird, flock, earlier;
DROP FUNCTION up_to;
DROP ROLE regress_gpuagg_watcher;
DROP EXTENSION gpuagg_trgm, pg_trgm;
