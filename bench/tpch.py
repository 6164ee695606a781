"""TPC-H's tables, from tpchgen-cli, and its 22 queries."""

from pathlib import Path

from bench.loading import WORKLOADS, literal, read_queries
from bench.suite import Suite, Table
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


def table_in(folder: Path, name: str) -> Table:
    """Adding a primary key would lock out the other builds, so its index is made beforehand."""
    files = sorted((folder / name).iterdir(), key=lambda file: (len(file.name), file.name))
    primary, *others = KEYS[name]
    return Table(
        name,
        fills=[f"SELECT fill_from_csv('{name}', {literal(file)})" for file in files],
        indexes=[f"CREATE UNIQUE INDEX {name}_pkey ON {name} ({primary})"]
        + [f"CREATE INDEX ON {name} ({columns})" for columns in others],
        constraints=[f"ALTER TABLE {name} ADD PRIMARY KEY USING INDEX {name}_pkey"],
        files=files,
    )


def generate(cluster: Cluster, program: str, scale: float) -> Suite:
    folder = cluster.home / "tpch"
    options = [f"--scale-factor={scale}", f"--parts={4 * CORES}", f"--output-dir={folder}"]
    check(run([program, "csv", *options]))
    return Suite(
        name="tpch",
        schema=(WORKLOADS / "tpch-tables.sql").read_text(),
        tables=[table_in(folder, name) for name in KEYS],
        queries={name: sql.format(scale=scale) for name, sql in QUERIES.items()},
    )
