-- bench/fill/sweep.c fills the first three. Most of their columns are NULL in 5% of the rows.

-- `id`, `day` and `basket` are in order. There is a `basket` for each 8 rows, a `device` for each 7, and a
-- `customer` for each 20. `product` and `city` follow Zipf's law.
CREATE TABLE facts (
    id bigint, day date, basket int, moment timestamptz, device bigint, score float8, shop int, customer int,
    product int, units int, channel smallint, returned bool, amount numeric(12,2), city text);

-- About 650 bytes a row. A `path` has over 200 bytes and occurs about 9 times. Each `label` differs.
CREATE TABLE wide (
    body text, path text, label varchar(40), digest bytea, code char(4), token uuid, span interval, fee money,
    slot time, hour timestamp, weight float4, grade int);

CREATE TABLE documents (title text, tags int[]);

CREATE TABLE customers (customer int, region int, segment text);
CREATE TABLE regions (region int, country text);
CREATE TABLE shops (shop int, size int);
