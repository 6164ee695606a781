-- Rows {first} to {last} of {rows} generated page views, in order of site. clickbench.py fills in the numbers.
-- Each of u1 to u14 is uniform from 0 to 1, and a power of one is skewed towards 0. The powers and ranges give,
-- for each 100 rows, about 18 visitors, 10 addresses, 19 URLs, 19 referrers, 9 titles and 6 phrases.
SELECT hashint8extended(i, 0), hashint8extended(visitor, 99),
       CASE page WHEN 0 THEN 7000000000000000000 ELSE hashint8extended(page, 3) END,
       CASE origin WHEN 0 THEN 5000000000000000000 ELSE hashint8extended(origin, 4) END,
       seen_at, seen_at::date, floor(6500 * (i::float8 / {rows}) ^ 4),
       hashint8(habits % ({rows} / 100 * 13)) | 4, floor(9000 * (habits % 100003 / 100003::float8) ^ 5),
       CASE WHEN u7 < 0.0063 THEN 1 + floor(18 * u8 ^ 5) ELSE 0 END,
       CASE WHEN u3 < 0.132 THEN 1 + floor(95 * u8 ^ 12) ELSE 0 END, floor(10 * u9 ^ 2) - 1,
       CASE WHEN habits % 1000 < 56 THEN 1 + model % 40 ELSE 0 END, 1024 + 32 * (habits % 29),
       1900 - floor(1600 * u10 ^ 3), 1000 - floor(700 * u11 ^ 3),
       (u12 < 0.07)::int, (u13 < 0.07)::int, (u13 < 0.006)::int, (u12 > 0.96)::int,
       CASE WHEN habits % 1000 < 56 THEN 'Model ' || model ELSE '' END,
       CASE WHEN u3 < 0.132 THEN repeat('поиск ', 1 + phrase % 7) || phrase ELSE '' END,
       CASE WHEN u14 < 0.0007 THEN '' ELSE 'http://'
           || CASE page % 12000 WHEN 5999 THEN 'www.google.example' WHEN 11999 THEN 'googled.example'
                                ELSE 'site' || page % 6500 || '.example' END
           || repeat('/' || to_hex(hashint8(page)), 1 + page % 13) || '?' || page END,
       CASE WHEN u14 > 0.81 THEN '' ELSE CASE origin % 3 WHEN 0 THEN 'https://www.' ELSE 'http://' END
           || 'host' || floor({rows} / 30 * (origin::float8 / {rows} / 0.3) ^ 3) || '.example'
           || repeat('/' || to_hex(hashint8(origin)), 1 + origin % 11) || '?' || origin END,
       CASE title % 2500 WHEN 2499 THEN 'Google ' ELSE '' END || repeat('Страница ', 1 + title % 9) || title
FROM (
    SELECT *, hashint8extended(visitor, 1) >> 16 & 2147483647 AS habits,
           floor(165 * ((hashint8extended(visitor, 2) & 65535) / 65536::float8) ^ 20)::int AS model
    FROM (
        SELECT *, floor({rows} * 0.185::float8 * u1 ^ 2)::bigint AS visitor,
               floor({rows} * 0.25::float8 * u2 ^ 5)::int AS page, floor({rows} * 0.1::float8 * u2 ^ 5)::int AS title,
               floor({rows} * 0.1::float8 * u4 ^ 3)::int AS phrase, floor({rows} * 0.3::float8 * u5 ^ 5)::int AS origin,
               timestamp '2013-07-01' + floor(31 * 86400 * u6) * interval '1 second' AS seen_at
        FROM (SELECT i, {uniforms} FROM (SELECT generate_series({first}::bigint, {last}::bigint) AS i) numbers OFFSET 0) draws
        OFFSET 0) picks
    OFFSET 0) traits
