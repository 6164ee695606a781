"""How soon a cancelled query returns and frees the device, and what long ones cost a short one."""

import contextlib
import math
import os
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor, wait

from bench.loading import run_in_parallel, split
from bench.report import Report
from bench.timing import QUERY_CANCELED, capped, wall_time
from test.harness.cluster import Cluster
from test.harness.install import CORES
from test.harness.session import Session, SqlError

BYTES_PER_ROW = 70
MOST_NAMES = 200_000

# A query is interrupted at these shares of its time, or of LONGEST_SECONDS if it takes longer.
MOMENTS = [0.1, 0.3, 0.5, 0.7, 0.9]
LONGEST_SECONDS = 0.5

SHORT = "SELECT k, count(*) FROM brief GROUP BY 1"
MANY_GROUPS = "SELECT v, w, count(*) FROM lengthy GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 9"
QUERIES = {
    "streamed": MANY_GROUPS,
    "resident": MANY_GROUPS,
    "median": "SELECT k, gpu_median(v) FROM lengthy GROUP BY 1",
    "cube": "SELECT count(*) FROM lengthy GROUP BY CUBE (k, w, v % 7, v % 11, v % 13, v % 17)",
    "endless join": "SELECT sum(a.v - b.v) FROM lengthy a JOIN lengthy b USING (k)",
    "search": """SELECT count(*) FROM gpuagg_topk('labels_name_idx',
        ARRAY(SELECT md5(i::text) || md5(i || 'a') FROM generate_series(1, 20000) i), 10)""",
}


def load(cluster: Cluster, rows: int) -> None:
    with cluster.connect() as session:
        session.run(
            f"CREATE TABLE lengthy (k int, v int8, w text) WITH (parallel_workers = {CORES - 1})",
            "CREATE TABLE brief AS SELECT i % 10 k FROM generate_series(1, 10000) i",
            "CREATE TABLE labels AS SELECT md5(i::text) AS name "
            f"FROM generate_series(1, {min(rows, MOST_NAMES)}) i",
        )
        inserts = [
            "INSERT INTO lengthy SELECT i % 10, hashint4(i), i % 9 "
            f"FROM (SELECT generate_series({part[0]}, {part[-1]}) i) s"
            for part in split(rows)
        ]
        run_in_parallel(cluster, ["CREATE INDEX ON labels USING gpuagg (name)", *inserts])
        session.run("VACUUM ANALYZE lengthy, brief, labels")


class Interrupter:
    def __init__(self, session: Session, watcher: Session) -> None:
        self.session, self.watcher = session, watcher

    def wait_until_free(self) -> None:
        """Nothing is left on the device but resident data."""
        while self.watcher.rows("SELECT FROM gpuagg_status() WHERE memory_used > cache_used"):
            time.sleep(0.001)

    def interrupt(self, sql: str, seconds: float, by_timeout: bool) -> tuple[float, float] | None:
        """Milliseconds until the error and until the device is free, unless it ended first."""
        milliseconds = math.ceil(seconds * 1000) if by_timeout else 0
        sql = f"SET LOCAL statement_timeout = {milliseconds}; {sql}"
        with ThreadPoolExecutor(1) as pool:
            due = time.perf_counter() + milliseconds / 1000
            running = pool.submit(self.session.run, sql)
            if not by_timeout and wait([running], seconds).not_done:
                due = time.perf_counter()
                os.kill(self.session.pid, signal.SIGINT)
            error = running.exception()
            returned = time.perf_counter()
        self.wait_until_free()
        if error is None:
            return None
        if not isinstance(error, SqlError) or error.sqlstate != QUERY_CANCELED:
            raise error
        return (returned - due) * 1000, (time.perf_counter() - due) * 1000

    def worst_times(self, sql: str) -> dict[str, float]:
        seconds = LONGEST_SECONDS
        for _ in range(2):
            with capped(self.session, LONGEST_SECONDS):
                seconds = wall_time(lambda: self.session.run(sql))[0] / 1000
            self.wait_until_free()
        times = [
            found
            for number, moment in enumerate(MOMENTS)
            if (found := self.interrupt(sql, seconds * moment, by_timeout=number % 2 == 0))
        ]
        worst = [max(column) for column in zip(*times, strict=True)]
        return {"tries": len(times), **dict(zip(["returns", "device free"], worst, strict=False))}


def short_beside_long(sessions: list[Session]) -> dict[str, float]:
    """The first session runs a short query over and over, while the others run an endless one."""

    def times() -> list[float]:
        end = time.monotonic() + 1
        found = []
        while time.monotonic() < end:
            found.append(wall_time(lambda: sessions[0].run(SHORT))[0])
        return found

    def run_long(session: Session) -> None:
        with capped(session, 1.5):
            session.run(QUERIES["endless join"])

    alone = times()
    with ThreadPoolExecutor(len(sessions)) as pool:
        running = pool.map(run_long, sessions[1:])
        time.sleep(0.4)
        beside = times()
        list(running)
    return {
        "alone": statistics.median(alone),
        "median beside them": statistics.median(beside),
        "worst": max(beside),
    }


def measure(cluster: Cluster, report: Report, devices: list[str], rows: int) -> None:
    with report.step(f"load {rows:,} rows to cancel queries of"):
        load(cluster, rows)
    for device in devices:
        with report.step(f"{device} cancel"), contextlib.ExitStack() as stack:
            sessions = [stack.enter_context(cluster.connect()) for _ in range(5)]
            for session in sessions:
                session.set({"gpuagg.mode": "require", "gpuagg.device": device})
            interrupter = Interrupter(sessions[1], sessions[0])
            sessions[0].run("SELECT gpuagg_prewarm('lengthy'), gpuagg_prewarm('labels_name_idx')")
            figures = {}
            for name, sql in QUERIES.items():
                sessions[1].set({"gpuagg.residency": "off" if name == "streamed" else "on"})
                figures[name] = interrupter.worst_times(sql)
            report.add_table(f"{device}, worst ms after a cancel", figures)
            report.add_facts("ms for a short query and 4 long", short_beside_long(sessions))
