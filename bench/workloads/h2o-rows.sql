-- Rows {first} to {last} of the {rows} in the table of the H2O.ai db-benchmark group-by task (G1, K = 100,
-- no NULLs, random order), with one numeric column added. Each is a hash of its row number, so
-- ranges can be made side by side. h2o.py fills in the numbers.
SELECT 'id' || lpad((1 + (hashint8extended(i, 1) >> 16 & 2147483647) % 100)::text, 3, '0'),
       'id' || lpad((1 + (hashint8extended(i, 2) >> 16 & 2147483647) % 100)::text, 3, '0'),
       'id' || lpad((1 + (hashint8extended(i, 3) >> 16 & 2147483647) % ({rows} / 100))::text, 10, '0'),
       1 + (hashint8extended(i, 4) >> 16 & 2147483647) % 100,
       1 + (hashint8extended(i, 5) >> 16 & 2147483647) % 100,
       1 + (hashint8extended(i, 6) >> 16 & 2147483647) % ({rows} / 100),
       1 + (hashint8extended(i, 7) >> 16 & 2147483647) % 5,
       1 + (hashint8extended(i, 8) >> 16 & 2147483647) % 15,
       (hashint8extended(i, 9) >> 16 & 2147483647) % 100000000 / 1e6::float8,
       (hashint8extended(i, 10) >> 16 & 2147483647) % 10000000 * 0.01
FROM (SELECT generate_series({first}::bigint, {last}::bigint) AS i) AS row_numbers
