-- Every key type, and the result type and scale of every aggregate.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;
SET timezone = 'UTC';
SET datestyle = 'ISO';

CREATE TYPE size AS ENUM ('small', 'large');
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
CREATE TABLE sample (
    b bool, i2 int2, i4 int4, i8 int8, f4 float4, f8 float8, n numeric, d date, ts timestamp,
    tz timestamptz, t text COLLATE "C", v varchar(5) COLLATE "C", c char(3) COLLATE "C", u uuid, e size
);
INSERT INTO sample VALUES
    (false, -32768, -2147483648, -9223372036854775808, -1.5, '-Infinity', -0.001, '-infinity',
     '1999-12-31 23:59:59.999999', '2020-06-01 12:00+02', '', 'a', 'a',
     '00000000-0000-0000-0000-000000000000', 'small'),
    (true, -1, -1, -1, 0.25, 2.5, 1e20, '2000-01-01',
     'infinity', '2020-06-01 10:00+00', 'a ', 'a ', 'a  ',
     'ffffffff-ffff-ffff-ffff-ffffffffffff', 'large'),
    (true, 32767, 2147483647, 9223372036854775807, 8, 'NaN', 12.50, '0044-03-15 BC',
     '2000-01-01', '-infinity', 'a', 'abcde', 'abc',
     '00000000-0000-0000-0000-000000000001', 'medium');
INSERT INTO sample DEFAULT VALUES;
INSERT INTO sample TABLE sample;

SELECT format('SELECT %I, count(*) FROM sample GROUP BY 1 ORDER BY 1', attname)
FROM pg_attribute WHERE attrelid = 'sample'::regclass AND attnum > 0 ORDER BY attnum \gexec

SELECT format('SELECT sum(%1$I), pg_typeof(sum(%1$I)), avg(%1$I), pg_typeof(avg(%1$I)) FROM sample', name)
FROM unnest('{i2,i4,i8,f4,f8,n}'::text[]) name \gexec

SELECT format('SELECT min(%1$I), max(%1$I), count(%1$I) FROM sample', name)
FROM unnest('{i2,i4,i8,f4,f8,n,d,ts,tz}'::text[]) name \gexec

-- All of them in one key
SELECT e, count(*) FROM sample GROUP BY b, i2, i4, i8, f4, f8, n, d, ts, tz, t, v, c, u, e ORDER BY e;

-- Sums wider than their input
SELECT i4, sum(i2), sum(i4), sum(i8), avg(i8) FROM sample GROUP BY i4 ORDER BY i4;

-- A numeric sum has the largest scale in its own group.
SELECT k, sum(n), avg(n)
FROM (VALUES (1, 1), (1, 2), (2, 1.5), (2, 2.500), (3, 'Infinity'), (3, 1), (4, 'Infinity'),
             (4, '-Infinity')) v (k, n)
GROUP BY k ORDER BY k;

DROP TABLE sample;
DROP TYPE size;
