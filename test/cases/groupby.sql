-- Each case stands for a kind of fault reported against a similar system (the URL); the SQL is our own.
-- One statement a line. A query must be offloaded and give PostgreSQL's answer, unless its line ends in
-- "-- refused" (left to PostgreSQL when planned) or "-- falls back" (at run time). test_cases.py runs them.

-- case: many_batches | rows lost at batch boundaries | https://github.com/heterodb/pg-strom/issues/675
CREATE TABLE parcel_scan (seq int, depot int, note text);
INSERT INTO parcel_scan SELECT i, i % 11, repeat('p', i % 90) FROM generate_series(1, 300007) i;
SELECT count(*), sum(seq), min(seq), max(seq) FROM parcel_scan;
SELECT depot, count(*), sum(seq), sum(length(note)) FROM parcel_scan GROUP BY depot ORDER BY depot;
SELECT depot, count(*) FROM parcel_scan WHERE seq IN (1, 32, 33, 1024, 1025, 65536, 65537, 300007) GROUP BY depot ORDER BY depot;

-- case: join_fanout | rows lost when join output overflows a buffer | https://github.com/heterodb/pg-strom/issues/365
CREATE TABLE choir (hall int, singer int);
CREATE TABLE recital (hall int, minutes int);
INSERT INTO choir SELECT i % 4, i FROM generate_series(1, 1200) i;
INSERT INTO recital SELECT i % 5, i FROM generate_series(1, 1500) i;
SELECT hall, count(*), min(singer), sum(minutes) FROM choir JOIN recital USING (hall) GROUP BY hall ORDER BY hall;

-- case: numeric_key_equality | equal values with different bytes must match | https://github.com/heterodb/pg-strom/issues/918
CREATE TABLE tariff (band numeric, label text);
CREATE TABLE shipment (band numeric, crates int);
INSERT INTO tariff VALUES (10, 'ten'), (0.5, 'half'), (0, 'nil'), (1e4, 'bulk');
INSERT INTO shipment SELECT (ARRAY[10.0, 10.000, 0.50, 0.00, 10000.0, 0.5, 7])[1 + i % 7], i FROM generate_series(1, 2100) i;
SELECT label, count(*), sum(crates) FROM shipment JOIN tariff USING (band) GROUP BY label ORDER BY label;
SELECT count(*), min(crates) FROM shipment GROUP BY band ORDER BY 2;

-- case: exact_decimal_sum | numeric summed through floating point | https://github.com/heterodb/pg-strom/issues/806
CREATE TABLE ledger_line (book int, fixed numeric(20,2), loose numeric);
INSERT INTO ledger_line SELECT i % 3, 90071992547409.93 + i * 0.01, CASE i % 3 WHEN 0 THEN i * 0.1 WHEN 1 THEN i * 0.0000000000000000000007 ELSE 1e40 + i END FROM generate_series(1, 9000) i;
INSERT INTO ledger_line VALUES (5, 1, 1.5), (5, 2, 2.250), (6, 1, 4), (6, -1, -4.00);
SELECT book, sum(fixed), avg(fixed), sum(loose), avg(loose) FROM ledger_line GROUP BY book ORDER BY book; -- falls back
SELECT book, min(fixed), max(fixed), min(loose), max(loose) FROM ledger_line GROUP BY book ORDER BY book; -- falls back
SELECT book, sum(fixed * (1 - 0.07) * 1.125), var_samp(fixed), stddev_pop(fixed) FROM ledger_line GROUP BY book ORDER BY book;
SELECT book, sum(fixed), avg(fixed), sum(fixed * (1 - 0.07) * 1.125), min(fixed), max(fixed) FROM ledger_line GROUP BY book ORDER BY book;
SELECT book, sum(loose), avg(loose) FROM ledger_line WHERE book <> 2 GROUP BY book ORDER BY book;

-- case: result_types | result type or scale differs from PostgreSQL | https://github.com/duckdb/pg_duckdb/pull/1051
CREATE TABLE upload (bucket int, bytes bigint, parts int, ratio real);
INSERT INTO upload SELECT i % 4, i * 1000003::bigint, i % 17 - 8, i % 8 FROM generate_series(1, 999) i;
SELECT bucket, avg(bytes), round(avg(parts) * 3, 4), sum(parts / 3), sum(parts % 3) FROM upload GROUP BY bucket ORDER BY bucket;
SELECT pg_typeof(sum(bytes)), pg_typeof(sum(parts)), pg_typeof(avg(parts)), pg_typeof(sum(ratio)), pg_typeof(avg(ratio)) FROM upload;

-- case: numeric_specials | numeric NaN and infinity read as ordinary numbers | https://github.com/duckdb/pg_duckdb/issues/1069
CREATE TABLE assay (tray int, capped numeric(8,3), free numeric);
INSERT INTO assay VALUES (1, 2.5, 2.5), (1, 'NaN', 'Infinity'), (2, -1, 'Infinity'), (2, 4, '-Infinity'), (3, 'NaN', 'NaN'), (3, NULL, 6), (4, 0, '-Infinity');
SELECT tray, sum(capped), avg(capped), min(capped), max(capped), sum(free), avg(free), min(free), max(free) FROM assay GROUP BY tray ORDER BY tray;
SELECT free, count(*) FROM assay GROUP BY free ORDER BY free;

-- case: float_nan_order | NaN must sort above infinity and equal itself | https://github.com/timescale/timescaledb/pull/10052
CREATE TABLE sonar (buoy int, echo float8, gain real);
INSERT INTO sonar SELECT b, v::float8, v::real FROM (VALUES (1, 'NaN'), (1, '3'), (2, '3'), (2, 'NaN'), (3, 'NaN'), (4, '-Infinity'), (4, 'NaN'), (5, 'Infinity'), (5, '-Infinity'), (6, '0'), (6, '-0'), (7, '-NaN')) x(b, v), generate_series(1, 70);
SELECT buoy, min(echo), max(echo), min(gain), max(gain), sum(echo) FROM sonar WHERE buoy <> 6 GROUP BY buoy ORDER BY buoy;
SELECT echo + 0, count(*) FROM sonar GROUP BY echo ORDER BY echo;
SELECT buoy, count(*) FROM sonar WHERE echo > 'Infinity' OR gain = 'NaN' GROUP BY buoy ORDER BY buoy;

-- case: variance_large_offset | variance breaks down on large, nearly equal values | https://github.com/heterodb/pg-strom/issues/171
CREATE TABLE orbit (craft int, km float8, flux real);
INSERT INTO orbit SELECT i % 2, 1e9 + i % 5, 2 ^ 120 FROM generate_series(1, 2000) i;
SELECT craft, round(var_pop(km)::numeric, 3), round(stddev_samp(km)::numeric, 3), stddev_pop(flux) FROM orbit GROUP BY craft ORDER BY craft;

-- case: empty_input | wrong row count or zero in place of NULL on empty input | https://github.com/sirius-db/sirius/issues/407
CREATE TABLE vacant_lot (zone int, acres int);
CREATE TABLE built_lot (zone int, acres int);
INSERT INTO built_lot SELECT i % 3, i FROM generate_series(1, 500) i;
SELECT count(*), count(acres), sum(acres), avg(acres), min(acres) FROM vacant_lot;
SELECT zone, count(*) FROM vacant_lot GROUP BY zone ORDER BY zone;
SELECT count(*), sum(acres), max(acres) FROM built_lot WHERE acres < 0;
SELECT zone, count(*) FROM built_lot WHERE acres < 0 GROUP BY ROLLUP (zone) ORDER BY zone;
SELECT zone, count(*) FROM built_lot WHERE (SELECT count(*) FROM vacant_lot) > 0 GROUP BY zone ORDER BY zone;

-- case: null_inputs | NULL inputs counted, or an all-NULL group yields zero | https://github.com/sirius-db/sirius/issues/55
CREATE TABLE survey (ward int, town text, score int);
INSERT INTO survey SELECT nullif(i % 4, 3), (ARRAY['', 'ely', NULL])[1 + i % 3], CASE WHEN i % 4 <> 1 AND i % 5 <> 0 THEN i END FROM generate_series(1, 1000) i;
SELECT ward, town, count(*), count(score), sum(score), avg(score), min(score), bool_and(score > 3) FROM survey GROUP BY ward, town ORDER BY ward, town;
SELECT ward, town, count(*), count(score), sum(score), avg(score), min(score) FROM survey GROUP BY ward, town ORDER BY ward, town;
SELECT avg(score), count(score), count(*) FROM survey;

-- case: filter_clause | FILTER silently ignored | https://github.com/heterodb/pg-strom/issues/879
CREATE TABLE fare (route int, pence int, peak boolean);
INSERT INTO fare SELECT i % 4, i % 300, CASE WHEN i % 7 > 0 THEN i % 4 = 1 OR i % 12 = 2 END FROM generate_series(1, 5000) i;
SELECT route, sum(pence), sum(pence) FILTER (WHERE peak), count(*) FILTER (WHERE NOT peak), max(pence) FILTER (WHERE pence < 0) FROM fare GROUP BY route ORDER BY route;
SELECT route FROM fare GROUP BY route HAVING count(*) FILTER (WHERE peak) = 0 ORDER BY route;

-- case: guarded_errors | error raised for a row that CASE, FILTER or a delete excludes | https://github.com/sirius-db/sirius/blob/0ae83436d498ae318b3a81eb892846b083b49103/docs/adr/0001-cpu-replay-decides-sql-errors.md
CREATE TABLE raffle (stall int, pot int, winners int);
INSERT INTO raffle SELECT i % 3, CASE WHEN i % 50 = 0 THEN 2147483647 ELSE i END, i % 4 FROM generate_series(1, 2000) i;
INSERT INTO raffle VALUES (1, 5, -1);
DELETE FROM raffle WHERE winners = -1;
SELECT stall, sum(CASE WHEN winners > 0 THEN pot / winners END), sum(pot / winners) FILTER (WHERE winners <> 0) FROM raffle GROUP BY stall ORDER BY stall;
SELECT stall, sum(pot * 1000) FROM raffle WHERE pot < 5000 GROUP BY stall ORDER BY stall;
SELECT stall, sum(coalesce(pot, 1 / (winners - winners))), sum(pot / (winners + 1)) FROM raffle GROUP BY stall ORDER BY stall;

-- case: distinct_aggregates | DISTINCT aggregate fails beside plain ones | https://github.com/sirius-db/sirius/issues/52
CREATE TABLE loan (branch int, reader int, title text);
INSERT INTO loan SELECT i % 5, nullif(i % 97, 0), 'b' || i % 31 FROM generate_series(1, 20000) i;
SELECT branch, count(DISTINCT reader), count(reader), sum(DISTINCT reader), count(DISTINCT title), count(DISTINCT reader) FILTER (WHERE reader > 50) FROM loan GROUP BY branch ORDER BY branch;
SELECT count(DISTINCT reader), avg(DISTINCT reader), count(*) FROM loan;

-- case: select_distinct | SELECT DISTINCT not treated as grouping | https://github.com/heterodb/pg-strom/issues/774
CREATE TABLE paint_tin (shade text, litres int);
INSERT INTO paint_tin SELECT (ARRAY['teal', 'rust', NULL])[1 + i % 3], i % 4 FROM generate_series(1, 6000) i;
SELECT DISTINCT shade, litres FROM paint_tin ORDER BY 1, 2;
SELECT DISTINCT count(*) FROM paint_tin GROUP BY shade, litres ORDER BY 1;

-- case: dependent_columns | column that depends on the primary key is rejected | https://github.com/heterodb/pg-strom/issues/636
CREATE TABLE orchard (plot int PRIMARY KEY, owner text, quota int);
CREATE TABLE picking (plot int, baskets int);
INSERT INTO orchard SELECT i, 'o' || i, i * 400 FROM generate_series(1, 20) i;
INSERT INTO picking SELECT 1 + i % 20, i % 37 FROM generate_series(1, 4000) i;
SELECT o.plot, owner, sum(baskets) FROM orchard o JOIN picking p ON p.plot = o.plot GROUP BY o.plot HAVING sum(baskets) > quota ORDER BY 1;
SELECT owner, count(*) FROM orchard GROUP BY plot HAVING max(plot) * 500 > quota + 1500 ORDER BY plot;

-- case: select_list_shapes | constant or expression over results disables acceleration | https://github.com/heterodb/pg-strom/issues/998
CREATE TABLE tram_ride (line text, stops int);
INSERT INTO tram_ride SELECT 'line' || i % 6, i % 25 FROM generate_series(1, 6000) i;
SELECT 'weekday' AS tag, line, 42 AS k, count(*) FROM tram_ride GROUP BY line ORDER BY line;
SELECT initcap(line), sum(stops) * 2 - count(*), rank() OVER (ORDER BY sum(stops) DESC) FROM tram_ride GROUP BY line ORDER BY line;
SELECT stops / 5 + 100, count(*) FROM tram_ride GROUP BY stops / 5 ORDER BY 1;

-- case: key_types | crash or refusal for particular key types | https://github.com/timescale/timescaledb/issues/9947
CREATE TYPE tide_state AS ENUM ('low', 'rising', 'high');
CREATE DOMAIN berth_no AS smallint;
CREATE TABLE mooring (v varchar(12), c char(6), b bpchar, e tide_state, d berth_no, u uuid, gap interval, raw bytea);
INSERT INTO mooring SELECT 'ab' || repeat(' ', i % 3), 'k' || i % 2, 'z' || repeat(' ', i % 3), (enum_range(NULL::tide_state))[1 + i % 3], i % 2, md5((i % 2)::text)::uuid, (ARRAY['1 mon', '30 days', '720 hours', '1 day'])[1 + i % 4]::interval, decode(repeat('00', i % 3), 'hex') FROM generate_series(1, 1200) i;
SELECT v, c, count(*) FROM mooring GROUP BY v, c ORDER BY v, c;
SELECT b::text, count(*) FROM mooring GROUP BY b ORDER BY 1;
SELECT e, d, u, raw, count(*), max(e) FROM mooring GROUP BY e, d, u, raw ORDER BY 1, 2, 3, 4;
SELECT e, d, u, count(*), count(raw) FROM mooring GROUP BY e, d, u ORDER BY 1, 2, 3;
SELECT justify_interval(gap), count(*) FROM mooring GROUP BY gap ORDER BY gap; -- refused

-- case: collation | byte order used where the collation applies | https://github.com/duckdb/pg_duckdb/issues/1077
CREATE COLLATION fold_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE guest (suite int, surname text COLLATE "und-x-icu", login text COLLATE fold_case);
INSERT INTO guest SELECT i % 2, w, w FROM generate_series(1, 700) i, LATERAL (SELECT (ARRAY['adler', 'Zorn', 'Émile', 'ADLER', 'zorn', 'bell', '_ito'])[1 + i % 7] w) x;
SELECT suite, min(surname), max(surname), min(surname COLLATE "C"), max(surname COLLATE "C") FROM guest GROUP BY suite ORDER BY suite;
SELECT surname, count(*) FROM guest WHERE surname < 'f' GROUP BY surname ORDER BY surname LIMIT 4;
SELECT min(surname), count(*) FROM guest GROUP BY login ORDER BY 1; -- refused
SELECT count(*) FROM guest GROUP BY login ORDER BY 1; -- refused

-- case: toasted_values | compressed or out-of-line value stops the query | https://github.com/heterodb/pg-strom/issues/466
CREATE TABLE memo (desk int, body text);
INSERT INTO memo SELECT i % 2, repeat('lorem' || i % 3, 900) FROM generate_series(1, 30) i;
ALTER TABLE memo ALTER body SET STORAGE EXTERNAL;
INSERT INTO memo SELECT i % 2, repeat('lorem' || i % 3, 900) FROM generate_series(1, 30) i;
INSERT INTO memo SELECT i % 2, repeat('x', 124 + i % 6) FROM generate_series(1, 60) i;
INSERT INTO memo VALUES (0, NULL), (1, '');
SELECT md5(body), length(body), count(*) FROM memo GROUP BY body ORDER BY 1;
SELECT desk, count(body), sum(length(body)), count(*) FILTER (WHERE body LIKE '%m2') FROM memo WHERE body IS NOT NULL GROUP BY desk ORDER BY desk;

-- case: time_zones | timestamptz arithmetic or comparison ignores the zone | https://github.com/heterodb/pg-strom/issues/699
CREATE TABLE ferry (sailed timestamptz, booked date);
INSERT INTO ferry SELECT timestamptz '2021-10-29 00:00+00' + i * interval '7 min', date '2021-10-29' + i % 6 FROM generate_series(1, 1200) i;
SELECT sailed < booked, count(*) FROM ferry GROUP BY 1 ORDER BY 1;
SELECT date_trunc('day', sailed, 'Europe/Oslo'), count(*) FROM ferry GROUP BY 1 ORDER BY 1;
SELECT (sailed AT TIME ZONE 'Asia/Kathmandu')::date, (sailed + interval '1 day')::date, count(*) FROM ferry GROUP BY 1, 2 ORDER BY 1, 2;

-- case: extract_units | date part has the wrong unit or rounding | https://github.com/heterodb/pg-strom/issues/730
CREATE TABLE tremor (felt timestamp);
INSERT INTO tremor SELECT timestamp '1999-12-31 23:58:00' + i * interval '0.731009 s' FROM generate_series(1, 400) i;
INSERT INTO tremor VALUES ('0044-03-15 12:00:01.5 BC'), ('1969-12-31 23:59:59.999999');
SELECT extract(year FROM felt), date_trunc('minute', felt), sum(extract(microseconds FROM felt)), max(extract(second FROM felt)), count(*) FROM tremor GROUP BY 1, 2 ORDER BY 1, 2;
SELECT extract(isoyear FROM felt), extract(week FROM felt), extract(dow FROM felt), count(*) FROM tremor GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- case: more_groups_than_planned | hash table growth fails when the estimate is wrong | https://github.com/heterodb/pg-strom/issues/374
CREATE TABLE ticket (serial_no bigint, stub text) WITH (autovacuum_enabled = off);
INSERT INTO ticket SELECT 1, 'a' FROM generate_series(1, 1000);
ANALYZE ticket;
INSERT INTO ticket SELECT i::bigint << 32, md5(i::text) FROM generate_series(1, 200000) i;
SELECT count(*), sum(n), max(n), sum(serial_no) FROM (SELECT serial_no, count(*) n FROM ticket GROUP BY serial_no) s;
SELECT stub, count(*) FROM ticket GROUP BY stub ORDER BY 2 DESC, 1 LIMIT 5;

-- case: hot_text_key | very few text groups cause contention | https://github.com/heterodb/pg-strom/issues/196
CREATE TABLE ballot (choice char(1), weight numeric(6,2));
INSERT INTO ballot SELECT CASE WHEN i % 1000 = 0 THEN 'n' ELSE 'y' END, i % 500 * 0.01 FROM generate_series(1, 200000) i;
SELECT choice, count(*), sum(weight), avg(weight) FROM ballot GROUP BY choice ORDER BY choice;

-- case: writes_after_load | resident copy serves stale rows | https://github.com/sirius-db/sirius/issues/106
CREATE TABLE pantry (shelf int, jars int, label text);
INSERT INTO pantry SELECT i % 4, i, 'jam' FROM generate_series(1, 4000) i;
CREATE TABLE pantry_before AS SELECT shelf, sum(jars) AS jars FROM pantry GROUP BY shelf;
UPDATE pantry SET jars = -jars, label = 'pickled walnuts' WHERE jars % 10 = 0;
DELETE FROM pantry WHERE shelf = 3;
BEGIN;
INSERT INTO pantry VALUES (8, 1, 'kept');
SAVEPOINT maybe;
UPDATE pantry SET shelf = 99;
ROLLBACK TO maybe;
COMMIT;
SELECT shelf, label, count(*), sum(jars) FROM pantry GROUP BY shelf, label ORDER BY shelf, label;
SELECT b.shelf, b.jars, sum(p.jars) FROM pantry_before b LEFT JOIN pantry p USING (shelf) GROUP BY 1, 2 ORDER BY 1;

-- case: altered_layout | added, dropped or retyped columns break the resident copy | https://github.com/heterodb/pg-strom/issues/701
CREATE TABLE hive (junk text, field smallint, frames int);
INSERT INTO hive SELECT repeat('j', i % 9), i % 3, i FROM generate_series(1, 900) i;
ALTER TABLE hive ALTER frames TYPE bigint;
CREATE TABLE hive_before AS SELECT field, sum(frames) FROM hive GROUP BY field;
ALTER TABLE hive DROP junk;
ALTER TABLE hive ADD queens int DEFAULT 1, ADD breed text DEFAULT 'buckfast', ADD swarms int;
ALTER TABLE hive ALTER queens SET DEFAULT 5;
ALTER TABLE hive ADD doubled bigint GENERATED ALWAYS AS (frames * 2) VIRTUAL;
INSERT INTO hive (field, frames, breed, swarms) VALUES (1, 10, NULL, 2), (4, 20, 'carnica', NULL);
SELECT field, breed, sum(queens), count(swarms), sum(frames), sum(doubled) FROM hive GROUP BY field, breed ORDER BY field, breed;

-- case: partitions | aggregation over partitions crashes or mixes columns | https://github.com/timescale/timescaledb/issues/2858
CREATE TABLE toll (lane int, axles int, cents bigint) PARTITION BY LIST (lane);
CREATE TABLE toll_a PARTITION OF toll FOR VALUES IN (0, 1);
CREATE TABLE toll_b (cents bigint, axles int, lane int);
ALTER TABLE toll ATTACH PARTITION toll_b FOR VALUES IN (2, NULL);
CREATE TABLE toll_c PARTITION OF toll DEFAULT;
INSERT INTO toll SELECT nullif(i % 4, 3), 2 + i % 3, i FROM generate_series(1, 6000) i;
SELECT axles, count(*), avg(cents) FROM toll GROUP BY axles ORDER BY axles;
SELECT lane, axles, grouping(lane, axles), sum(cents) FROM toll GROUP BY CUBE (lane, axles) ORDER BY 3, 1, 2;

-- case: row_security | accelerated scan skips access rules | https://github.com/duckdb/pg_duckdb/issues/271
CREATE TABLE payslip (office int, gross int);
INSERT INTO payslip SELECT i % 4, i FROM generate_series(1, 2000) i;
ALTER TABLE payslip ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_offices ON payslip USING (office < 2);
GRANT SELECT ON payslip TO pg_monitor;
CREATE VIEW payslip_seen WITH (security_barrier) AS SELECT * FROM payslip;
ALTER VIEW payslip_seen OWNER TO pg_monitor;
SELECT office, count(*), sum(gross) FROM payslip_seen GROUP BY office ORDER BY office;
