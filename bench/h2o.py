"""The benchmark's table x and its queries."""

from pathlib import Path

from bench.loading import WORKLOADS, read_queries, run_in_parallel, split
from test.harness.cluster import Cluster
from test.harness.install import CORES

BYTES_PER_ROW = 100
COLUMNS = {
    **dict.fromkeys(["id1", "id2", "id3"], "text"),
    **dict.fromkeys(["id4", "id5", "id6", "v1", "v2"], "int"),
    "v3": "float8",
    "price": "numeric(12,2)",
}
QUERIES = read_queries("h2o-queries.sql")


def rows_query(rows: int, first: int, last: int) -> str:
    return (WORKLOADS / "h2o-rows.sql").read_text().format(rows=rows, first=first, last=last)


def append(cluster: Cluster, rows: int, first: int, count: int) -> list[Path]:
    """Adds rows to x, in shared buffers, through CSV files that another engine can load too."""
    parts = {cluster.home / f"x-{first + part.start}.csv": part for part in split(count)}
    run_in_parallel(
        cluster,
        [
            f"COPY ({rows_query(rows, first + part[0], first + part[-1])}) "
            f"TO '{file}' (FORMAT csv); COPY x FROM '{file}' (FORMAT csv)"
            for file, part in parts.items()
        ],
    )
    with cluster.connect() as session:
        # One process, so that the buffers are in block order, as they are after INSERT.
        session.run("SELECT pg_prewarm('x')")
        # A parallel scan sets the hint bits, which VACUUM would otherwise do on one core.
        session.run("SET gpuagg.mode = off", "SELECT count(*) FROM x")
    return list(parts)


def load(cluster: Cluster, rows: int) -> list[Path]:
    """Makes x, logged and vacuumed. Returns the CSV files that hold the same rows."""
    columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    with cluster.connect() as session:
        session.run("CREATE EXTENSION pg_prewarm")
        session.run(f"CREATE TABLE x ({columns}) WITH (parallel_workers = {CORES - 1})")
        files = append(cluster, rows, 1, rows)
        session.run("VACUUM ANALYZE x")
    return files


def duckdb_load(files: list[Path]) -> list[str]:
    """The statements that make x there, with id1 and id2 as enums."""
    columns = COLUMNS | {"id1": "label", "id2": "label"}
    return [
        f"CREATE TYPE label AS ENUM {tuple(f'id{n:03}' for n in range(1, 101))}",
        f"CREATE TABLE x AS FROM read_csv({[str(file) for file in files]}, "
        f"columns = {columns}, header = false, auto_detect = false)",
    ]
