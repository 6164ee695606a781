"""The benchmark's table x and its queries, and a cluster sized to hold it."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from test.harness.cluster import Cluster
from test.harness.install import CORES

WORKLOADS = Path(__file__).parent / "workloads"
BYTES_PER_ROW = 100
COLUMNS = {
    **dict.fromkeys(["id1", "id2", "id3"], "text"),
    **dict.fromkeys(["id4", "id5", "id6", "v1", "v2"], "int"),
    "v3": "float8",
    "price": "numeric(12,2)",
}
QUERIES = {
    name: sql
    for sql, name in re.findall(
        r"(?m)^(.*); -- (\w+)$", (WORKLOADS / "h2o-queries.sql").read_text()
    )
}


def row_count(text: str) -> int:
    """Reads a number such as 250000, 500k or 100M."""
    rows = int(float(text.lower().replace("k", "e3").replace("m", "e6")))
    if rows < 100:
        raise ValueError("the table needs at least 100 rows")
    return rows


def server_settings(rows: int) -> dict[str, Any]:
    """The table fits in shared buffers, PostgreSQL has every core, and nothing else runs."""
    return {
        "shared_buffers": f"{128 + rows * BYTES_PER_ROW * 7 // 5 // 2**20}MB",
        "work_mem": f"{min(64 + rows // 50_000, 2048)}MB",
        "max_connections": 2 * CORES + 20,
        "max_worker_processes": CORES + 8,
        "max_parallel_workers": CORES,
        "max_parallel_workers_per_gather": CORES - 1,
        "max_parallel_maintenance_workers": CORES - 1,
        "autovacuum": "off",
        "bgwriter_lru_maxpages": 0,
        "checkpoint_timeout": "1d",
        "max_wal_size": "1TB",
        "wal_buffers": "64MB",
        "wal_init_zero": "off",
    }


def rows_query(rows: int, first: int, last: int) -> str:
    return (WORKLOADS / "h2o-rows.sql").read_text().format(rows=rows, first=first, last=last)


def run_in_parallel(cluster: Cluster, statements: Sequence[str]) -> None:
    def run_one(statement: str) -> None:
        with cluster.connect() as session:
            session.run(statement)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run_one, statements))


def split(count: int) -> list[range]:
    """Divides range(count) among the cores."""
    parts = [range(count * n // CORES, count * (n + 1) // CORES) for n in range(CORES)]
    return [part for part in parts if part]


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
