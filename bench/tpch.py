"""TPC-H's tables, from tpchgen-cli, and its 22 queries."""

from bench.loading import WORKLOADS, read_queries
from bench.suite import Suite
from test.harness.cluster import Cluster
from test.harness.install import CORES, check, run

# For each unit of scale, with the indexes.
BYTES = 1_800_000_000
QUERIES = read_queries("tpch-queries.sql")

# Each table's primary key, and then indexes on its foreign keys and on the date that queries go by.
KEYS = {
    "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey", "l_suppkey", "l_shipdate"],
    "orders": ["o_orderkey", "o_custkey", "o_orderdate"],
    "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
    "part": ["p_partkey"],
    "customer": ["c_custkey", "c_nationkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "region": ["r_regionkey"],
}


def generate(cluster: Cluster, program: str, scale: float) -> Suite:
    folder = cluster.home / "tpch"
    options = [f"--scale-factor={scale}", f"--parts={4 * CORES}", f"--output-dir={folder}"]
    check(run([program, "csv", *options]))
    indexes = []
    for table, (primary, *others) in KEYS.items():
        indexes.append(f"ALTER TABLE {table} ADD PRIMARY KEY ({primary})")
        indexes += [f"CREATE INDEX ON {table} ({columns})" for columns in others]
    return Suite(
        name="tpch",
        schema=(WORKLOADS / "tpch-tables.sql").read_text(),
        files={table: sorted((folder / table).iterdir()) for table in KEYS},
        indexes=indexes,
        queries={name: sql.format(scale=scale) for name, sql in QUERIES.items()},
    )
