-- The tables of the R packages nycflights13 and babynames, column for column.
CREATE TABLE flights (
    year int, month int, day int, dep_time int, sched_dep_time int, dep_delay float8, arr_time int,
    sched_arr_time int, arr_delay float8, carrier text, flight int, tailnum text, origin text, dest text,
    air_time float8, distance int, hour int, minute int, time_hour timestamptz
);
CREATE TABLE babynames (year int, sex char(1), name text, n int, prop numeric);
