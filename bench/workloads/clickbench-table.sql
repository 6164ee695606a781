-- Page views, with the columns that the queries read. PostgreSQL and DuckDB both read this.
CREATE TABLE views (
    view_id bigint, visitor bigint, url_hash bigint, referrer_hash bigint, seen_at timestamp, seen_on date,
    site int, address int, region int, ad_network smallint, search_engine smallint, source smallint,
    phone_maker smallint, screen_width smallint, window_width smallint, window_height smallint,
    is_reload smallint, is_link smallint, is_download smallint, is_ignored smallint,
    phone_model text, phrase text, url text, referrer text, title text);
