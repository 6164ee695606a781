-- The 22 questions of TPC-H, with the parameters of its validation run. These are not the official texts:
-- they use JOIN and WITH, but keep each subquery that the specification has. tpch.py fills in the scale.

SELECT l_returnflag, l_linestatus, sum(l_quantity) AS units, sum(l_extendedprice) AS gross,
       sum(l_extendedprice * (1 - l_discount)) AS net,
       sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS taxed,
       avg(l_quantity) AS mean_units, avg(l_extendedprice) AS mean_gross, avg(l_discount) AS mean_discount,
       count(*) AS lines
FROM lineitem WHERE l_shipdate <= date '1998-12-01' - interval '90 days'
GROUP BY 1, 2 ORDER BY 1, 2; -- tpch1

SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM part JOIN partsupp ON ps_partkey = p_partkey JOIN supplier ON s_suppkey = ps_suppkey
     JOIN nation ON n_nationkey = s_nationkey JOIN region ON r_regionkey = n_regionkey
WHERE r_name = 'EUROPE' AND p_size = 15 AND p_type LIKE '%BRASS' AND ps_supplycost = (
    SELECT min(ps_supplycost)
    FROM partsupp JOIN supplier ON s_suppkey = ps_suppkey
         JOIN nation ON n_nationkey = s_nationkey JOIN region ON r_regionkey = n_regionkey
    WHERE r_name = 'EUROPE' AND ps_partkey = p_partkey)
ORDER BY 1 DESC, 3, 2, 4 LIMIT 100; -- tpch2

SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS net, o_orderdate, o_shippriority
FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
WHERE c_mktsegment = 'BUILDING' AND o_orderdate < '1995-03-15' AND l_shipdate > '1995-03-15'
GROUP BY 1, 3, 4 ORDER BY net DESC, o_orderdate LIMIT 10; -- tpch3

SELECT o_orderpriority, count(*) AS late FROM orders
WHERE o_orderdate >= '1993-07-01' AND o_orderdate < date '1993-07-01' + interval '3 months'
  AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND l_receiptdate > l_commitdate)
GROUP BY 1 ORDER BY 1; -- tpch4

SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS net
FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
     JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
     JOIN nation ON n_nationkey = s_nationkey JOIN region ON r_regionkey = n_regionkey
WHERE r_name = 'ASIA' AND o_orderdate >= '1994-01-01' AND o_orderdate < date '1994-01-01' + interval '1 year'
GROUP BY 1 ORDER BY net DESC; -- tpch5

SELECT sum(l_extendedprice * l_discount) AS given_away FROM lineitem
WHERE l_shipdate >= '1994-01-01' AND l_shipdate < date '1994-01-01' + interval '1 year'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24; -- tpch6

SELECT seller.n_name AS origin, buyer.n_name AS destination, extract(year FROM l_shipdate) AS shipped,
       sum(l_extendedprice * (1 - l_discount)) AS net
FROM lineitem JOIN supplier ON s_suppkey = l_suppkey JOIN nation seller ON seller.n_nationkey = s_nationkey
     JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
     JOIN nation buyer ON buyer.n_nationkey = c_nationkey
WHERE l_shipdate BETWEEN '1995-01-01' AND '1996-12-31'
  AND (seller.n_name = 'FRANCE' AND buyer.n_name = 'GERMANY' OR seller.n_name = 'GERMANY' AND buyer.n_name = 'FRANCE')
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3; -- tpch7

SELECT extract(year FROM o_orderdate) AS ordered,
       sum(CASE WHEN seller.n_name = 'BRAZIL' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
           / sum(l_extendedprice * (1 - l_discount)) AS fraction
FROM lineitem JOIN part ON p_partkey = l_partkey JOIN supplier ON s_suppkey = l_suppkey
     JOIN nation seller ON seller.n_nationkey = s_nationkey JOIN orders ON o_orderkey = l_orderkey
     JOIN customer ON c_custkey = o_custkey JOIN nation buyer ON buyer.n_nationkey = c_nationkey
     JOIN region ON r_regionkey = buyer.n_regionkey
WHERE r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL' AND o_orderdate BETWEEN '1995-01-01' AND '1996-12-31'
GROUP BY 1 ORDER BY 1; -- tpch8

SELECT n_name, extract(year FROM o_orderdate) AS ordered,
       sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) AS profit
FROM lineitem JOIN part ON p_partkey = l_partkey JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
     JOIN supplier ON s_suppkey = l_suppkey JOIN nation ON n_nationkey = s_nationkey
     JOIN orders ON o_orderkey = l_orderkey
WHERE p_name LIKE '%green%'
GROUP BY 1, 2 ORDER BY 1, 2 DESC; -- tpch9

SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS lost, c_acctbal, n_name, c_address, c_phone,
       c_comment
FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
     JOIN nation ON n_nationkey = c_nationkey
WHERE l_returnflag = 'R' AND o_orderdate >= '1993-10-01' AND o_orderdate < date '1993-10-01' + interval '3 months'
GROUP BY 1, 2, 4, 5, 6, 7, 8 ORDER BY lost DESC LIMIT 20; -- tpch10

SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS stock
FROM partsupp JOIN supplier ON s_suppkey = ps_suppkey JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'GERMANY'
GROUP BY 1 HAVING sum(ps_supplycost * ps_availqty) > (
    SELECT sum(ps_supplycost * ps_availqty) * (0.0001 / {scale})
    FROM partsupp JOIN supplier ON s_suppkey = ps_suppkey JOIN nation ON n_nationkey = s_nationkey
    WHERE n_name = 'GERMANY')
ORDER BY stock DESC; -- tpch11

SELECT l_shipmode,
       sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END) AS pressing,
       sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) AS ordinary
FROM lineitem JOIN orders ON o_orderkey = l_orderkey
WHERE l_shipmode IN ('MAIL', 'SHIP') AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
  AND l_receiptdate >= '1994-01-01' AND l_receiptdate < date '1994-01-01' + interval '1 year'
GROUP BY 1 ORDER BY 1; -- tpch12

WITH per_customer AS (
    SELECT c_custkey, count(o_orderkey) AS placed
    FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%special%requests%'
    GROUP BY 1)
SELECT placed, count(*) AS customers FROM per_customer GROUP BY 1 ORDER BY 2 DESC, 1 DESC; -- tpch13

SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
           / sum(l_extendedprice * (1 - l_discount)) AS promoted
FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE l_shipdate >= '1995-09-01' AND l_shipdate < date '1995-09-01' + interval '1 month'; -- tpch14

WITH sales AS (
    SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) AS net FROM lineitem
    WHERE l_shipdate >= '1996-01-01' AND l_shipdate < date '1996-01-01' + interval '3 months'
    GROUP BY 1)
SELECT s_suppkey, s_name, s_address, s_phone, net FROM sales JOIN supplier ON s_suppkey = l_suppkey
WHERE net = (SELECT max(net) FROM sales) ORDER BY 1; -- tpch15

SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS suppliers
FROM partsupp JOIN part ON p_partkey = ps_partkey
WHERE p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN (3, 9, 14, 19, 23, 36, 45, 49)
  AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY 1, 2, 3 ORDER BY suppliers DESC, 1, 2, 3; -- tpch16

SELECT sum(l_extendedprice) / 7.0 AS yearly FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE p_brand = 'Brand#23' AND p_container = 'MED BOX'
  AND l_quantity < (SELECT 0.2 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey); -- tpch17

SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS units
FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY 1 HAVING sum(l_quantity) > 300)
GROUP BY 1, 2, 3, 4, 5 ORDER BY o_totalprice DESC, o_orderdate LIMIT 100; -- tpch18

SELECT sum(l_extendedprice * (1 - l_discount)) AS net FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON' AND (
    p_brand = 'Brand#12' AND p_size BETWEEN 1 AND 5 AND l_quantity BETWEEN 1 AND 11
        AND p_container IN ('SM BOX', 'SM CASE', 'SM PACK', 'SM PKG')
    OR p_brand = 'Brand#23' AND p_size BETWEEN 1 AND 10 AND l_quantity BETWEEN 10 AND 20
        AND p_container IN ('MED BAG', 'MED BOX', 'MED PACK', 'MED PKG')
    OR p_brand = 'Brand#34' AND p_size BETWEEN 1 AND 15 AND l_quantity BETWEEN 20 AND 30
        AND p_container IN ('LG BOX', 'LG CASE', 'LG PACK', 'LG PKG')); -- tpch19

SELECT s_name, s_address FROM supplier JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'CANADA' AND s_suppkey IN (
    SELECT ps_suppkey FROM partsupp
    WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'forest%') AND ps_availqty > (
        SELECT 0.5 * sum(l_quantity) FROM lineitem
        WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
          AND l_shipdate >= '1994-01-01' AND l_shipdate < date '1994-01-01' + interval '1 year'))
ORDER BY 1; -- tpch20

SELECT s_name, count(*) AS delays
FROM lineitem late JOIN orders ON o_orderkey = late.l_orderkey JOIN supplier ON s_suppkey = late.l_suppkey
     JOIN nation ON n_nationkey = s_nationkey
WHERE n_name = 'SAUDI ARABIA' AND o_orderstatus = 'F' AND late.l_receiptdate > late.l_commitdate
  AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = late.l_orderkey AND l_suppkey <> late.l_suppkey)
  AND NOT EXISTS (
    SELECT 1 FROM lineitem
    WHERE l_orderkey = late.l_orderkey AND l_suppkey <> late.l_suppkey AND l_receiptdate > l_commitdate)
GROUP BY 1 ORDER BY delays DESC, 1 LIMIT 100; -- tpch21

SELECT substring(c_phone, 1, 2) AS country, count(*) AS customers, sum(c_acctbal) AS balance FROM customer
WHERE substring(c_phone, 1, 2) IN ('13', '17', '18', '23', '29', '30', '31')
  AND NOT EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey)
  AND c_acctbal > (
    SELECT avg(c_acctbal) FROM customer
    WHERE c_acctbal > 0 AND substring(c_phone, 1, 2) IN ('13', '17', '18', '23', '29', '30', '31'))
GROUP BY 1 ORDER BY 1; -- tpch22
