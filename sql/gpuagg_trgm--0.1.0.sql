\echo Use "CREATE EXTENSION gpuagg_trgm CASCADE" to load this file. \quit

CREATE OPERATOR CLASS gpuagg_trgm_ops FOR TYPE text USING gpuagg AS
    OPERATOR 1 %,
    OPERATOR 2 <-> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 20 <~> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 21 <#> FOR ORDER BY pg_catalog.float_ops;
