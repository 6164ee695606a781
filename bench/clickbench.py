"""Generated page views, and queries in the shapes of ClickBench's. It is not ClickBench's data."""

from dataclasses import replace

from bench import filling
from bench.loading import WORKLOADS, literal, read_queries
from bench.suite import Suite, Table
from test.harness.cluster import Cluster

BYTES_PER_ROW = 370
QUERIES = read_queries("clickbench-queries.sql")

# Above this size DuckDB is left out, and PostgreSQL runs only the queries that keep few rows.
# Every answer is then checked on a second, smaller table.
MOST_ROWS_FOR_PEERS = 10_000_000
SAMPLE_ROWS = 1_000_000
SELECTIVE = [f"click{number}" for number in (7, 11, 22, 36, 39, 42)]


def suite(name: str, table: str, rows: int) -> Suite:
    def renamed(sql: str) -> str:
        return sql.replace(" views", f" {table}")

    return Suite(
        name=name,
        schema=renamed((WORKLOADS / "clickbench-table.sql").read_text()),
        tables=[Table(table, filling.generating("fill_views", table, rows))],
        queries={query: renamed(sql).format(rows=rows) for query, sql in QUERIES.items()},
    )


def exported(cluster: Cluster, loaded: Suite) -> Suite:
    """The same with a file for DuckDB."""
    (table,) = loaded.tables
    file = cluster.home / f"{table.name}.csv"
    with cluster.connect() as session:
        session.run(f"COPY {table.name} TO {literal(file)} (FORMAT csv, HEADER)")
    return replace(loaded, tables=[replace(table, files=[file])])
