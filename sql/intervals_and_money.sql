-- gpu_* aggregates of interval and money, as ordinary aggregates
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
\pset null (null)
SET gpuagg.mode = off;
SET lc_monetary = 'C';

CREATE TABLE leases WITH (parallel_workers = 2) AS
SELECT i % 3 AS k, make_interval(months => v % 5, days => v % 40 - 9, secs => v * 1.000001) AS span, v::money AS rent
FROM generate_series(1, 3000) i, LATERAL (SELECT CASE WHEN i % 3 > 0 THEN nullif(i % 101, 7) END) value (v);
ANALYZE leases;
CREATE VIEW totals AS
SELECT k, gpu_avg(span), gpu_sum(rent),
       (gpu_sum(span), gpu_avg(span), gpu_sum(rent), gpu_min(rent), gpu_max(rent))::text =
       (sum(span), avg(span), sum(rent), min(rent), max(rent))::text AS as_built_in
FROM leases GROUP BY k ORDER BY k;

SET max_parallel_workers_per_gather = 0;
TABLE totals;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT gpu_sum(span), gpu_avg(span), gpu_sum(rent) FROM leases;
TABLE totals;

SELECT gpu_avg(span) OVER (ROWS 1 PRECEDING) FROM unnest('{NULL,1 mon,1 day}'::interval[]) span;
SELECT gpu_avg(interval '2147483647 days') FROM generate_series(1, 2);

DROP VIEW totals;
DROP TABLE leases;
