\echo Use "CREATE EXTENSION gpuagg" to load this file. \quit

CREATE FUNCTION gpuagg_status(
    OUT device text, OUT device_name text, OUT service_pid integer,
    OUT memory_used bigint, OUT memory_limit bigint, OUT cache_used bigint, OUT cache_limit bigint,
    OUT version text, OUT cuda_version text, OUT no_gpu_reason text)
AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gpuagg_prewarm(relation regclass, columns name[] DEFAULT NULL) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gpuagg_evict(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION gpuagg_list_resident(
    OUT relation regclass, OUT attname name, OUT device text,
    OUT rows bigint, OUT blocks bigint, OUT table_blocks bigint, OUT bytes bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE VIEW gpuagg_resident AS
SELECT relation, attname, device, rows, blocks, table_blocks,
       least(blocks::float8 / greatest(table_blocks, 1)::float8, 1) AS resident_share, bytes
FROM gpuagg_list_resident();

CREATE FUNCTION gpuagg_list_stats(
    OUT device text, OUT queries bigint, OUT failures bigint, OUT streamed_rows bigint,
    OUT resident_rows bigint, OUT loaded_rows bigint, OUT evictions bigint,
    OUT searches bigint, OUT search_launches bigint, OUT postings bigint,
    OUT search_load_ms float8, OUT search_count_ms float8, OUT search_merge_ms float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE VIEW gpuagg_stats AS SELECT * FROM gpuagg_list_stats();

GRANT SELECT ON gpuagg_resident, gpuagg_stats TO PUBLIC;

-- The planner asks this function what a gpu_* aggregate costs, which loads the library in time to plan it.
CREATE FUNCTION gpuagg_support(internal) RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

-- Most gpu_* aggregates are the built-in one, with a copy of its transition function that has that support.
-- For pg_upgrade, the functions that they use must exist in every later PostgreSQL.
DO $$
DECLARE
    builtin record;
    step text;
BEGIN
    FOR builtin IN
        SELECT p.proname, a.*, t.prosrc, t.proisstrict, t.proleakproof,
               pg_catalog.oidvectortypes(p.proargtypes) AS arguments,
               pg_catalog.oidvectortypes(t.proargtypes) AS step_arguments
        FROM pg_catalog.pg_aggregate a
        JOIN pg_catalog.pg_proc p ON p.oid = a.aggfnoid::oid
        JOIN pg_catalog.pg_proc t ON t.oid = a.aggtransfn::oid
        WHERE p.pronamespace = 'pg_catalog'::regnamespace::oid AND (
            p.proname = 'count'
            OR p.proname IN ('sum', 'avg', 'min', 'max')
                AND p.proargtypes[0] = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[]::oid[])
            OR p.proname = 'sum' AND p.proargtypes[0] = ANY ('{interval,money}'::regtype[]::oid[])
            OR p.proname IN ('min', 'max')
                AND p.proargtypes[0] = ANY ('{date,time,timestamp,timestamptz,text,money}'::regtype[]::oid[]))
        ORDER BY p.oid
    LOOP
        step := pg_catalog.concat('gpuagg_', builtin.proname, '_', builtin.prosrc);
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION %I(%s) RETURNS %s AS %L LANGUAGE internal IMMUTABLE PARALLEL SAFE %s %s '
            'SUPPORT gpuagg_support',
            step, builtin.step_arguments, builtin.aggtranstype::regtype, builtin.prosrc,
            CASE WHEN builtin.proisstrict THEN 'STRICT' END, CASE WHEN builtin.proleakproof THEN 'LEAKPROOF' END);
        EXECUTE pg_catalog.format(
            'CREATE AGGREGATE %I(%s) (%s)',
            pg_catalog.concat('gpu_', builtin.proname), coalesce(nullif(builtin.arguments, ''), '*'),
            pg_catalog.concat_ws(', ',
                pg_catalog.format('SFUNC = %I, STYPE = %s, SSPACE = %s, COMBINEFUNC = %s, PARALLEL = SAFE',
                    step, builtin.aggtranstype::regtype, builtin.aggtransspace, builtin.aggcombinefn),
                CASE WHEN builtin.aggfinalfn::oid <> 0::oid
                    THEN pg_catalog.format('FINALFUNC = %s', builtin.aggfinalfn) END,
                CASE WHEN builtin.aggserialfn::oid <> 0::oid THEN pg_catalog.format(
                    'SERIALFUNC = %s, DESERIALFUNC = %s', builtin.aggserialfn, builtin.aggdeserialfn) END,
                CASE WHEN builtin.agginitval IS NOT NULL
                    THEN pg_catalog.format('INITCOND = %L', builtin.agginitval) END));
    END LOOP;
END
$$;

CREATE FUNCTION gpuagg_deserialize(bytea, internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;

CREATE FUNCTION gpuagg_median_step(internal, float8) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE SUPPORT gpuagg_support;
CREATE FUNCTION gpuagg_median_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION gpuagg_median_serialize(internal) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;
CREATE FUNCTION gpuagg_median_final(internal) RETURNS float8
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;
CREATE AGGREGATE gpu_median(float8) (
    SFUNC = gpuagg_median_step, STYPE = internal, FINALFUNC = gpuagg_median_final,
    COMBINEFUNC = gpuagg_median_combine, SERIALFUNC = gpuagg_median_serialize,
    DESERIALFUNC = gpuagg_deserialize, PARALLEL = SAFE);

CREATE FUNCTION gpuagg_top_k_step(internal, anyelement, integer) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE SUPPORT gpuagg_support;
CREATE FUNCTION gpuagg_top_k_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION gpuagg_top_k_serialize(internal) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;
CREATE FUNCTION gpuagg_top_k_final(internal, anyelement, integer) RETURNS anyarray
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE gpu_top_k(x anyelement, k integer) (
    SFUNC = gpuagg_top_k_step, STYPE = internal, FINALFUNC = gpuagg_top_k_final, FINALFUNC_EXTRA,
    COMBINEFUNC = gpuagg_top_k_combine, SERIALFUNC = gpuagg_top_k_serialize,
    DESERIALFUNC = gpuagg_deserialize, PARALLEL = SAFE);

CREATE FUNCTION gpuagg_avg_interval_step(internal, interval) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE SUPPORT gpuagg_support;
CREATE FUNCTION gpuagg_avg_interval_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION gpuagg_avg_interval_serialize(internal) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;
CREATE FUNCTION gpuagg_avg_interval_final(internal) RETURNS interval
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE STRICT;
CREATE AGGREGATE gpu_avg(interval) (
    SFUNC = gpuagg_avg_interval_step, STYPE = internal, SSPACE = 48, FINALFUNC = gpuagg_avg_interval_final,
    COMBINEFUNC = gpuagg_avg_interval_combine, SERIALFUNC = gpuagg_avg_interval_serialize,
    DESERIALFUNC = gpuagg_deserialize, PARALLEL = SAFE);

CREATE FUNCTION gpuagg_handler(internal) RETURNS index_am_handler AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE ACCESS METHOD gpuagg TYPE INDEX HANDLER gpuagg_handler;
COMMENT ON ACCESS METHOD gpuagg IS 'top-k similarity search on compressed posting lists';

DO $$
DECLARE
    indexed record;
    metric record;
BEGIN
    FOR indexed IN VALUES
        ('text', 'gpuagg_text'), ('int2[]', 'gpuagg_int2_array'), ('int4[]', 'gpuagg_int4_array'),
        ('int8[]', 'gpuagg_int8_array'), ('text[]', 'gpuagg_text_array')
    LOOP
        FOR metric IN VALUES
            ('<~>', 'gpuagg_jaccard_distance', '<~>'), ('<#>', 'gpuagg_overlap_distance', '<#>'),
            ('<=>', 'gpuagg_cosine_distance', '<=>'), ('<~>>', 'gpuagg_contains_distance', '<<~>'),
            ('<<~>', 'gpuagg_contained_distance', '<~>>'), ('<|>', 'gpuagg_aligned_distance', '<|>')
        LOOP
            EXECUTE pg_catalog.format(
                'CREATE FUNCTION %2$I(%3$s, %3$s) RETURNS real AS ''MODULE_PATHNAME'' '
                'LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25; '
                'CREATE OPERATOR %1$s (LEFTARG = %3$s, RIGHTARG = %3$s, FUNCTION = %2$I, COMMUTATOR = %4$s)',
                metric.column1, metric.column2, indexed.column1, metric.column3);
        END LOOP;
        EXECUTE pg_catalog.format(
            'CREATE OPERATOR CLASS %I DEFAULT FOR TYPE %s USING gpuagg AS '
            'OPERATOR 20 <~> FOR ORDER BY pg_catalog.float_ops, OPERATOR 21 <#> FOR ORDER BY pg_catalog.float_ops, '
            'OPERATOR 40 <=> FOR ORDER BY pg_catalog.float_ops, OPERATOR 41 <~>> FOR ORDER BY pg_catalog.float_ops, '
            'OPERATOR 42 <<~> FOR ORDER BY pg_catalog.float_ops %s',
            pg_catalog.concat(indexed.column2, '_ops'), indexed.column1,
            CASE WHEN indexed.column1 <> 'text' THEN
                ', OPERATOR 50 pg_catalog.@> (anyarray, anyarray), OPERATOR 51 pg_catalog.<@ (anyarray, anyarray), '
                'OPERATOR 52 pg_catalog.&& (anyarray, anyarray)' END);
        EXECUTE pg_catalog.format(
            'CREATE OPERATOR CLASS %I FOR TYPE %s USING gpuagg AS OPERATOR 44 <|> FOR ORDER BY pg_catalog.float_ops',
            pg_catalog.concat(indexed.column2, '_sequence_ops'), indexed.column1);
    END LOOP;
END
$$;

CREATE FUNCTION gpuagg_edit_distance(text, text) RETURNS real
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25;
CREATE OPERATOR <!> (LEFTARG = text, RIGHTARG = text, FUNCTION = gpuagg_edit_distance, COMMUTATOR = <!>);
CREATE OPERATOR CLASS gpuagg_edit_ops FOR TYPE text USING gpuagg AS OPERATOR 43 <!> FOR ORDER BY pg_catalog.float_ops;

CREATE FUNCTION gpuagg_topk(
    index regclass, queries text[], k integer, max_distance real DEFAULT NULL,
    OUT query_no integer, OUT relid regclass, OUT tid tid, OUT distance real)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL RESTRICTED;

CREATE FUNCTION gpuagg_advise_preloading() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
SELECT gpuagg_advise_preloading();
DROP FUNCTION gpuagg_advise_preloading();
