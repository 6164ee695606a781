-- The shapes of ClickBench's 29 GROUP BY queries, numbered as there from 0. Keys are added to each ORDER BY, so
-- that there is one right answer. Thresholds and offsets follow the table's size, which clickbench.py fills in.
SELECT ad_network, count(*) AS n FROM views WHERE ad_network <> 0 GROUP BY 1 ORDER BY n DESC, 1; -- click7
SELECT region, count(DISTINCT visitor) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click8
SELECT region, count(*) AS n, sum(ad_network), avg(screen_width), count(DISTINCT visitor) FROM views
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click9
SELECT phone_model, count(DISTINCT visitor) AS n FROM views WHERE phone_model <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click10
SELECT phone_maker, phone_model, count(DISTINCT visitor) AS n FROM views WHERE phone_model <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click11
SELECT phrase, count(*) AS n FROM views WHERE phrase <> '' GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click12
SELECT phrase, count(DISTINCT visitor) AS n FROM views WHERE phrase <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click13
SELECT search_engine, phrase, count(*) AS n FROM views WHERE phrase <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click14
SELECT visitor, count(*) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click15
SELECT visitor, phrase, count(*) AS n FROM views GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click16
-- The original has no ORDER BY.
SELECT visitor, phrase, count(*) FROM views GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 10; -- click17
SELECT visitor, extract(minute FROM seen_at), phrase, count(*) AS n FROM views
GROUP BY 1, 2, 3 ORDER BY n DESC, 1, 2, 3 LIMIT 10; -- click18
SELECT phrase, count(*) AS n, min(url) FROM views WHERE phrase <> '' AND url LIKE '%google%'
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click21
SELECT phrase, count(*) AS n, min(url), min(title), count(DISTINCT visitor) FROM views
WHERE phrase <> '' AND title LIKE '%Google%' AND url NOT LIKE '%.google.%'
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click22
SELECT site, count(*), avg(length(url)) AS mean FROM views WHERE url <> ''
GROUP BY 1 HAVING count(*) > {rows} / 1000 ORDER BY mean DESC, 1 LIMIT 25; -- click27
SELECT regexp_replace(referrer, '^https?://(www[.])?([^/]+)/.*$', '\2') AS host, count(*), min(referrer),
       avg(length(referrer)) AS mean
FROM views WHERE referrer <> '' GROUP BY 1 HAVING count(*) > {rows} / 1000 ORDER BY mean DESC, 1 LIMIT 25; -- click28
SELECT search_engine, address, count(*) AS n, sum(is_reload), avg(screen_width) FROM views WHERE phrase <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click30
SELECT view_id, address, count(*) AS n, sum(is_reload), avg(screen_width) FROM views WHERE phrase <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click31
SELECT view_id, address, count(*) AS n, sum(is_reload), avg(screen_width) FROM views
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10; -- click32
SELECT url, count(*) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click33
SELECT 1 AS one, url, count(*) AS n FROM views GROUP BY 1, 2 ORDER BY n DESC, 2 LIMIT 10; -- click34
SELECT address, address - 1, address - 2, address - 3, count(*) AS n FROM views
GROUP BY 1, 2, 3, 4 ORDER BY n DESC, 1 LIMIT 10; -- click35
SELECT url, count(*) AS n FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0 AND is_ignored = 0 AND url <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click36
SELECT title, count(*) AS n FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0 AND is_ignored = 0 AND title <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- click37
SELECT url, count(*) AS n FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0 AND is_link <> 0 AND is_download = 0
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10 OFFSET {rows} / 100000; -- click38
SELECT source, search_engine, ad_network, CASE WHEN search_engine = 0 AND ad_network = 0 THEN referrer ELSE '' END,
       url, count(*) AS n
FROM views WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0
GROUP BY 1, 2, 3, 4, 5 ORDER BY n DESC, 1, 2, 3, 4, 5 LIMIT 10 OFFSET {rows} / 100000; -- click39
SELECT url_hash, seen_on, count(*) AS n FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0 AND source IN (-1, 6)
  AND referrer_hash = 5000000000000000000
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10 OFFSET {rows} / 1000000; -- click40
SELECT window_width, window_height, count(*) AS n FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-01' AND '2013-07-31' AND is_reload = 0 AND is_ignored = 0
  AND url_hash = 7000000000000000000
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10 OFFSET {rows} / 10000; -- click41
SELECT date_trunc('minute', seen_at), count(*) FROM views
WHERE site = 5 AND seen_on BETWEEN '2013-07-14' AND '2013-07-15' AND is_reload = 0 AND is_ignored = 0
GROUP BY 1 ORDER BY 1 LIMIT 10 OFFSET {rows} / 100000; -- click42
