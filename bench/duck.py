"""DuckDB as the peer: in memory, on every core."""

import contextlib
import importlib
import importlib.util
import multiprocessing
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.timing import Timing, median_run, wall_time
from test.harness.install import CORES


@dataclass
class Job:
    load: list[str]
    timed: dict[str, str]
    answered: dict[str, str]
    budget_ms: float = 3000  # for the timed runs of one query
    cap_seconds: float = 600  # for each run


@dataclass
class DuckRun:
    version: str
    timings: dict[str, Timing]
    answers: dict[str, list[tuple[Any, ...]]]


# The database of a process that was started for DuckDB.
db: Any = None


def load(folder: Path | None, job: Job, scratch: Path) -> None:
    global db
    if folder:
        sys.path.insert(0, str(folder.resolve()))
    duckdb = importlib.import_module("duckdb")
    db = duckdb.connect(config={"threads": CORES, "temp_directory": str(scratch / "duckdb.tmp")})
    for statement in ["SET enable_progress_bar = false", *job.load]:
        db.execute(statement)


def fetch(sql: str, cap_seconds: float) -> tuple[float, list[tuple[Any, ...]]]:
    """Returns the time too."""
    timer = threading.Timer(cap_seconds, db.interrupt)
    timer.start()
    try:
        return wall_time(lambda: db.execute(sql).fetchall())
    finally:
        timer.cancel()


def measure(job: Job) -> DuckRun:
    def timing(sql: str) -> Timing:
        def once() -> Timing:
            return Timing(fetch(f"EXPLAIN ANALYZE {sql}", job.cap_seconds)[0])

        return median_run(once, budget_ms=job.budget_ms)

    duckdb = sys.modules["duckdb"]
    run = DuckRun(duckdb.__version__, {}, {})
    for name in job.timed:
        run.timings[name] = Timing(job.cap_seconds * 1000, over_cap=True)
        with contextlib.suppress(duckdb.InterruptException):
            run.answers[name] = fetch(job.answered[name], job.cap_seconds)[1]
            run.timings[name] = timing(job.timed[name])
    return run


def run_all(
    folders: list[Path], job: Job, scratch: Path, beside: Future[Any] | None = None
) -> list[DuckRun]:
    """Measures the module in each folder, or else the installed one, in a process of its own.

    Loading may overlap the work `beside` it, and timing waits for that.
    """
    if not folders and not importlib.util.find_spec("duckdb"):
        print("DuckDB is left out: pip install duckdb, or name its folder with --duckdb")
        return []
    runs = []
    choices: list[Path | None] = [*folders] or [None]
    for folder in choices:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(load, folder, job, scratch).result()
            if beside:
                beside.result()
            runs.append(process.submit(measure, job).result())
    return runs
