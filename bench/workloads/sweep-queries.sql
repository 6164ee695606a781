-- A name starts with its family. The cases whose names end in _all return a share of the table's rows.

SELECT returned, count(*) FROM facts GROUP BY 1; -- key_bool
SELECT channel, sum(units) FROM facts GROUP BY 1; -- key_int2
SELECT shop, sum(units) FROM facts GROUP BY 1; -- key_int4
SELECT device, sum(units) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_int8
SELECT weight, count(*) FROM wide GROUP BY 1; -- key_float4
SELECT score, count(*) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_float8
SELECT amount, count(*) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_numeric
SELECT fee, count(*) FROM wide GROUP BY 1; -- key_money
SELECT slot, count(*) FROM wide GROUP BY 1; -- key_time
SELECT hour, count(*) FROM wide GROUP BY 1; -- key_timestamp
SELECT moment, count(*) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_timestamptz
SELECT city, sum(amount) FROM facts GROUP BY 1; -- key_text
SELECT path, count(*) AS n FROM wide GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_long_text
SELECT label, count(*) AS n FROM wide GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_unique_varchar
SELECT code, count(*) FROM wide GROUP BY 1; -- key_char
SELECT digest, count(*) AS n FROM wide GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_bytea
SELECT token, count(*) AS n FROM wide GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- key_uuid
SELECT device, city, amount, count(*) AS n FROM facts GROUP BY 1, 2, 3
ORDER BY n DESC, 1, 2, 3 LIMIT 10; -- key_three

SELECT day, sum(amount) FROM facts GROUP BY 1; -- order_sorted_dates
SELECT basket, sum(units) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- order_sorted_runs
SELECT product, sum(units) AS n FROM facts GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10; -- order_zipf
SELECT CASE WHEN units < 400 THEN 0 ELSE customer END, count(*) AS n FROM facts GROUP BY 1
ORDER BY n DESC, 1 LIMIT 10; -- order_hot_key

SELECT count(*) FROM facts; -- agg_count
SELECT channel, sum(score), avg(score), avg(amount), min(moment), max(units) FROM facts GROUP BY 1; -- agg_plain
SELECT channel, count(DISTINCT customer), sum(DISTINCT units) FROM facts GROUP BY 1; -- agg_distinct
SELECT channel, stddev(score), var_pop(amount), variance(units) FROM facts GROUP BY 1; -- agg_variance
SELECT channel, regr_slope(score + units, units), corr(score + units, units) FROM facts GROUP BY 1; -- agg_regression
SELECT shop, bool_or(returned), bit_xor(units), count(*) FILTER (WHERE score < 0) FROM facts GROUP BY 1; -- agg_bits
SELECT channel, percentile_cont(0.9) WITHIN GROUP (ORDER BY score) FROM facts GROUP BY 1; -- agg_percentile
SELECT shop, mode() WITHIN GROUP (ORDER BY units) FROM facts GROUP BY 1; -- agg_mode
SELECT grade, min(path), max(label) FROM wide GROUP BY 1; -- agg_text
SELECT grade, avg(span), sum(fee) FROM wide GROUP BY 1; -- agg_interval_money
SELECT channel, returned, sum(units) FROM facts GROUP BY CUBE (1, 2); -- agg_cube
SELECT DISTINCT channel, returned FROM facts; -- agg_select_distinct

SELECT channel, gpu_count(*), gpu_sum(amount), gpu_avg(units), gpu_min(day), gpu_max(score) FROM facts
GROUP BY 1; -- gpu_plain
SELECT channel, gpu_median(score) FROM facts GROUP BY 1; -- gpu_median
SELECT channel, gpu_top_k(units, 5) FROM facts GROUP BY 1; -- gpu_top_k

SELECT date_trunc('month', moment), sum(amount * units) FROM facts GROUP BY 1; -- function_date_trunc
SELECT upper(city), count(*) FROM facts WHERE city LIKE '%a%' GROUP BY 1; -- function_short_text
SELECT grade, avg(length(path)) FROM wide WHERE path LIKE '%ka%' GROUP BY 1; -- function_long_text
SELECT right(label, 2), count(*) FROM wide GROUP BY 1; -- function_unique_text
SELECT width_bucket(score, 0, 8000, 20), count(*) FROM facts GROUP BY 1; -- function_float

SELECT size, sum(amount) FROM facts JOIN shops USING (shop) GROUP BY 1; -- join_small
SELECT country, segment, sum(amount) FROM facts JOIN customers USING (customer) JOIN regions USING (region)
JOIN shops USING (shop) WHERE size < 3 GROUP BY 1, 2; -- join_snowflake
SELECT segment, count(*), count(region) FROM facts f
LEFT JOIN customers c ON c.customer = f.customer AND region < 10 GROUP BY 1; -- join_left
SELECT segment, count(*) FROM customers c
WHERE EXISTS (SELECT FROM facts WHERE customer = c.customer AND units > 450) GROUP BY 1; -- join_semi
SELECT channel, count(*) FROM facts f
WHERE NOT EXISTS (SELECT FROM customers WHERE customer = f.customer AND region > 3) GROUP BY 1; -- join_anti
SELECT a.channel, sum(b.units) FROM facts a JOIN facts b USING (basket) WHERE a.units > 300 GROUP BY 1; -- join_self

SELECT customer, sum(amount), count(*) FROM facts GROUP BY 1; -- result_customers_all
SELECT id, city, sum(amount), avg(units) FROM facts GROUP BY 1, 2; -- result_rows_all
SELECT id, sum(units) FROM facts GROUP BY 1 ORDER BY 1; -- result_in_index_order_all
SELECT DISTINCT path FROM wide; -- result_long_text_all

SELECT channel, sum(amount) FROM facts WHERE customer = 7 GROUP BY 1; -- index_one_key
SELECT channel, sum(amount) FROM facts WHERE id < {rows} / 1000 GROUP BY 1; -- index_thousandth
SELECT channel, sum(amount) FROM facts WHERE id < {rows} / 30 GROUP BY 1; -- index_thirtieth
SELECT channel, sum(amount) FROM facts WHERE customer < {rows} / 2000 GROUP BY 1; -- index_scattered_hundredth
SELECT min(id), max(customer) FROM facts; -- index_min_max
SELECT customer, sum(units) FROM facts GROUP BY 1 ORDER BY 1 LIMIT 20; -- index_first_groups
SELECT channel, sum(amount) FROM facts JOIN customers USING (customer)
WHERE region = 3 AND segment = 'segment 2' GROUP BY 1; -- index_join
SELECT shop, (SELECT sum(amount) FROM facts WHERE customer = s.shop) FROM shops s; -- correlated_by_index
SELECT region, (SELECT sum(units) FROM facts WHERE shop = r.region) FROM regions r
WHERE region < 4; -- correlated_by_scan
SELECT region, n FROM regions r,
LATERAL (SELECT count(DISTINCT segment) AS n FROM customers WHERE region = r.region) counted
WHERE region < 10; -- correlated_lateral

SELECT channel, sum(units) FROM parts GROUP BY 1; -- partitions_every
SELECT channel, sum(units) FROM parts WHERE shop < 20 GROUP BY 1; -- partitions_one
