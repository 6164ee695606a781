"""What the workloads share: their files, a cluster sized to hold them, and loading side by side."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from test.harness.cluster import Cluster
from test.harness.install import CORES

WORKLOADS = Path(__file__).parent / "workloads"


def read_queries(file: str) -> dict[str, str]:
    """By name, which follows each one's semicolon as a comment."""
    text = re.sub(r"(?m)^--.*", "", (WORKLOADS / file).read_text())
    return {name: sql for sql, name in re.findall(r"(?s)\s*(.*?); -- (\w+)", text)}


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def row_count(text: str) -> int:
    """Reads a number such as 250000, 500k or 100M."""
    rows = int(float(text.lower().replace("k", "e3").replace("m", "e6")))
    if rows < 100:
        raise ValueError("a table needs at least 100 rows")
    return rows


def server_settings(data_bytes: int) -> dict[str, Any]:
    """The data fits in shared buffers, PostgreSQL has every core, and nothing else runs."""
    return {
        "shared_buffers": f"{128 + data_bytes * 7 // 5 // 2**20}MB",
        "work_mem": f"{min(64 + data_bytes // 5_000_000, 2048)}MB",
        "maintenance_work_mem": "1GB",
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


def run_in_parallel(
    cluster: Cluster, statements: Sequence[str], database: str = "postgres"
) -> None:
    def run_one(statement: str) -> None:
        with cluster.connect(database) as session:
            session.run(statement)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run_one, statements))


def split(count: int, ways: int = CORES) -> list[range]:
    """Divides range(count) evenly."""
    parts = [range(count * n // ways, count * (n + 1) // ways) for n in range(ways)]
    return [part for part in parts if part]
