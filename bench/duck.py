"""DuckDB as the peer: in memory, on every core, with id1 and id2 as enums."""

import importlib
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import h2o
from bench.checksum import Checksum, Digest
from bench.timing import Timing, median_run, wall_time
from test.harness.install import CORES


@dataclass
class DuckRun:
    version: str
    timings: dict[str, Timing]
    digests: dict[str, Digest]


def measure(folder: Path | None, files: list[Path], checksums: dict[str, Checksum]) -> DuckRun:
    if folder:
        sys.path.insert(0, str(folder.resolve()))
    duckdb = importlib.import_module("duckdb")
    config = {"threads": CORES, "temp_directory": str(files[0].with_name("duckdb.tmp"))}
    db = duckdb.connect(config=config)
    db.execute("SET enable_progress_bar = false")
    db.execute(f"CREATE TYPE label AS ENUM {tuple(f'id{n:03}' for n in range(1, 101))}")
    columns = h2o.COLUMNS | {"id1": "label", "id2": "label"}
    db.execute(
        f"CREATE TABLE x AS FROM read_csv({[str(file) for file in files]}, "
        f"columns = {columns}, header = false, auto_detect = false)"
    )

    def timing(sql: str) -> Timing:
        def once() -> Timing:
            return Timing(wall_time(lambda: db.execute(f"EXPLAIN ANALYZE {sql}").fetchall())[0])

        return median_run(once, budget_ms=3000)

    digests = {name: list(db.execute(each.sql).fetchone()) for name, each in checksums.items()}
    timings = {name: timing(h2o.QUERIES[name]) for name in checksums}
    return DuckRun(duckdb.__version__, timings, digests)


def run_all(
    folders: list[Path], files: list[Path], checksums: dict[str, Checksum]
) -> list[DuckRun]:
    """Measures the module in each folder, or else the installed one, in a process of its own."""
    if not folders and not importlib.util.find_spec("duckdb"):
        print("DuckDB is left out: pip install duckdb, or name its folder with --duckdb")
        return []
    runs = []
    choices: list[Path | None] = [*folders] or [None]
    for folder in choices:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs.append(process.submit(measure, folder, files, checksums).result())
    return runs
