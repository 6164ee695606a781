\echo Use "CREATE EXTENSION gpuagg_trgm CASCADE" to load this file. \quit

CREATE OPERATOR CLASS gpuagg_trgm_ops FOR TYPE text USING gpuagg AS
    OPERATOR 1 %,
    OPERATOR 2 <-> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 3 pg_catalog.~~,
    OPERATOR 4 pg_catalog.~~*,
    OPERATOR 7 %>,
    OPERATOR 8 <->> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 9 %>>,
    OPERATOR 10 <->>> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 11 pg_catalog.=,
    OPERATOR 20 <~> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 21 <#> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 40 <=> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 41 <~>> FOR ORDER BY pg_catalog.float_ops,
    OPERATOR 42 <<~> FOR ORDER BY pg_catalog.float_ops;
