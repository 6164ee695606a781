-- Under require, an aggregate query that is not offloaded is an error.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS gpuagg;
RESET client_min_messages;
LOAD 'gpuagg';
\pset null (null)
SET gpuagg.mode = require;

CREATE TABLE sale (shop int, item text COLLATE "C", quantity int, price numeric(8, 2));
INSERT INTO sale
SELECT nullif(i % 4, 0), (ARRAY['pen', 'ink', NULL])[1 + i % 3], nullif(i % 10, 9), i * 0.05
FROM generate_series(1, 1000) i;

SELECT count(*), count(quantity), sum(quantity), avg(quantity), min(price), max(price) FROM sale;
SELECT shop, count(*), sum(price), avg(price) FROM sale GROUP BY shop ORDER BY shop;
SELECT item, shop, sum(quantity) FROM sale WHERE shop < 3 GROUP BY item, shop ORDER BY 1, 2;
SELECT item FROM sale GROUP BY item ORDER BY item;

-- FILTER, and HAVING on an aggregate that is not selected
SELECT shop, count(*) FILTER (WHERE item = 'pen'), sum(quantity) FILTER (WHERE price < 0)
FROM sale GROUP BY shop HAVING sum(quantity) > 900 OR shop = 1 ORDER BY shop;

-- With no rows there are no groups, but one row if there are no keys.
SELECT shop, count(*) FROM sale WHERE price < 0 GROUP BY shop;
SELECT count(*), sum(price), avg(quantity), max(shop) FROM sale WHERE price < 0;
SELECT count(*) FROM sale HAVING count(*) < 5;

-- A key that the filter fixes is dropped by the planner, and is still a key.
SELECT shop, count(*) FROM sale WHERE shop = 2 GROUP BY shop;
SELECT shop, count(*) FROM sale WHERE shop = 99 GROUP BY shop;

-- Rows from another plan
SELECT i % 2 AS odd, sum(i) FROM generate_series(1, 100) i GROUP BY 1 ORDER BY 1;
SELECT name, sum(price) FROM sale JOIN (VALUES (1, 'north'), (2, 'south')) s (shop, name) USING (shop)
GROUP BY name ORDER BY name;
SELECT n, count(*) FROM (SELECT item, count(*) AS n FROM sale GROUP BY item) s GROUP BY n ORDER BY n;

-- The smallest batches and the smallest table
SET gpuagg.batch_rows = 1;
SET gpuagg.initial_groups = 1;
SELECT price, count(*) FROM sale GROUP BY price ORDER BY price DESC LIMIT 2 OFFSET 1;

DROP TABLE sale;
