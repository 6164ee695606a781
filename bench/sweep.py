"""Times every kind of query at several sizes, under gpuagg.mode off, auto and force."""

import contextlib
import re
import statistics
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from bench import sweep_cases
from bench.modes import MODES
from bench.report import Report
from bench.sweep_cases import Case
from bench.timing import Timing, capped, median_run, through_sql, wall_time
from test.harness.answers import Node, difference
from test.harness.cluster import Cluster
from test.harness.install import CORES, check, run
from test.harness.session import Result, Session, SqlError

CACHES = ["cold", "resident"]
CLIENTS = 16
LEAST_ROWS_FOR_CLIENTS = 100_000
MOST_ROWS_TO_FETCH = 100_000

# For one query in one mode: runs are repeated until either is reached.
RUNS, BUDGET_MS = 9, 60
PLANNINGS = 25

# PostgreSQL's first run is its only one if it takes longer than this.
REPEAT_OFF_UNDER_MS = 200

LEFT_ALONE = "PostgreSQL's plan"


@dataclass
class Measured:
    """One case at one size. An engine is "off", or such as "gpu cold auto"."""

    name: str
    rows: int
    timings: dict[str, Timing] = field(default_factory=dict)
    device_bytes: dict[str, int] = field(default_factory=dict)


@dataclass
class Sweep:
    cluster: Cluster
    report: Report
    database: str
    session: Session
    devices: list[str]
    postgres_cap: float
    gpuagg_cap: float

    def use(self, case: Case, mode: str) -> None:
        """PostgreSQL's own way to search is a scan."""
        indexes = not (case.is_search and mode == "off")
        self.session.set(
            {"gpuagg.mode": mode, "statement_timeout": 0}
            | dict.fromkeys(["enable_indexscan", "enable_bitmapscan"], indexes)
        )

    def plan(self, case: Case, mode: str) -> Node:
        self.use(case, mode)
        plan: Node = self.session.explain(case.sql, "COSTS OFF")["Plan"]
        return plan

    def added_planning_ms(self, case: Case) -> float:
        """It is a few microseconds, so the modes take turns, and the machine's drift cancels."""

        def planning_ms(mode: str) -> float:
            self.session.set({"gpuagg.mode": mode})
            return float(self.session.explain(case.sql, "SUMMARY")["Planning Time"])

        self.use(case, "auto")
        return statistics.median(planning_ms("auto") - planning_ms("off") for _ in range(PLANNINGS))

    def evict(self) -> None:
        self.session.run(
            "SELECT gpuagg_evict(relation) FROM (SELECT relation FROM gpuagg_resident "
            "UNION SELECT unnest('{facts,wide,customers}'::regclass[])) held"
        )

    def time(self, case: Case, cap_seconds: float, cold: bool = False) -> Timing:
        def once() -> Timing:
            if cold:
                self.evict()
            return through_sql(self.session, case.sql)

        with capped(self.session, cap_seconds):
            return median_run(once, RUNS, BUDGET_MS)
        return Timing(cap_seconds * 1000, over_cap=True)

    def fetch(self, case: Case, cap_seconds: float) -> Result | None:
        """A result that is too large is made, and not sent."""
        with capped(self.session, cap_seconds):
            if not case.name.endswith("_all") or case.rows <= MOST_ROWS_TO_FETCH:
                return self.session.query(case.sql)
            rows = through_sql(self.session, case.sql).rows
            return Result(["rows"], [0], [(str(rows),)])
        return None

    @contextlib.contextmanager
    def watching_memory(self, device: str, peaks: dict[str, int]) -> Iterator[None]:
        """Asks the service as often as it can, so the peak of a very short query may be missed."""
        stop = threading.Event()
        with self.cluster.connect(self.database) as watcher:
            watcher.set({"gpuagg.device": device})

            def look() -> None:
                used = int(watcher.value("SELECT memory_used FROM gpuagg_status()"))
                peaks[device] = max(peaks.get(device, 0), used)

            def watch() -> None:
                while not stop.is_set():
                    look()

            look()
            thread = threading.Thread(target=watch)
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()

    def time_modes(self, case: Case, stock: Node, cold: bool) -> dict[str, Timing]:
        """A plan is timed once. For PostgreSQL's own, this gives only what planning it added."""
        if cold:
            self.evict()
        auto, force = (self.plan(case, mode) for mode in MODES)
        timings = {}
        if auto == stock:
            timings["auto"] = Timing(self.added_planning_ms(case), offload=LEFT_ALONE)
        else:
            self.use(case, "auto")
            timings["auto"] = self.time(case, self.gpuagg_cap, cold)
        self.use(case, "force")
        again = auto == stock or force != auto
        timings["force"] = self.time(case, self.gpuagg_cap, cold) if again else timings["auto"]
        return timings

    def time_postgres(self, case: Case, measured: Measured) -> Result | None:
        """It is never stopped before it has taken longer than auto did."""
        autos = [t.ms for engine, t in measured.timings.items() if engine.endswith("auto")]
        cap = max(self.postgres_cap, 1.1 * max(autos) / 1000)
        self.use(case, "off")
        ms, answer = wall_time(lambda: self.fetch(case, cap))
        if answer and (ms < REPEAT_OFF_UNDER_MS or len(answer.rows) > 1000):
            off = self.time(case, cap)
        else:
            cost = self.session.explain(case.sql, "COSTS")["Plan"]["Total Cost"]
            off = Timing(ms if answer else cap * 1000, over_cap=not answer, cost=cost)
        for engine, timing in measured.timings.items():
            if timing.offload == LEFT_ALONE:
                measured.timings[engine] = replace(off, ms=off.ms + timing.ms, offload=LEFT_ALONE)
        measured.timings["off"] = off
        return answer

    def measure(self, case: Case) -> Measured:
        measured, answers = Measured(case.name, case.rows), {}
        stock = self.plan(case, "off")
        for device in self.devices:
            self.session.set({"gpuagg.device": device})
            for cache in CACHES:
                timings = self.time_modes(case, stock, cache == "cold")
                measured.timings |= {f"{device} {cache} {mode}": t for mode, t in timings.items()}
            if not timings["force"].over_cap:
                with self.watching_memory(device, measured.device_bytes):
                    answers[device] = self.fetch(case, 2 * self.gpuagg_cap)
        answers = {"off": self.time_postgres(case, measured)} | answers
        given = [(engine, answer) for engine, answer in answers.items() if answer]
        for engine, answer in given[1:]:
            problem = difference(given[0][1], answer, picked=[0] if "key" in case.name else [])
            what = f"sweep {case.name} of {case.rows:,} rows, {engine} against {given[0][0]}"
            self.report.add_answer(what + (f": {problem}" if problem else ""), not problem)
        return measured

    def latency(self, case: Case, options: str) -> Timing:
        script = self.cluster.home / "sweep.pgbench"
        script.write_text(case.sql)
        command = [str(self.cluster.installation.program("pgbench")), "-n", "-T1", f"-f{script}"]
        command += [f"-c{CLIENTS}", f"-j{min(CLIENTS, CORES)}", self.database]
        output = check(run(command, self.cluster.env() | {"PGOPTIONS": options}))
        return Timing(float(re.findall(r"latency average = ([\d.]+)", output)[0]))

    def measure_clients(self, case: Case) -> Measured:
        measured = Measured(f"clients_{case.name}", case.rows)
        scans = " -c enable_indexscan=off" * case.is_search
        measured.timings["off"] = self.latency(case, f"-c gpuagg.mode=off{scans}")
        self.use(case, "force")
        for device in self.devices:
            self.session.set({"gpuagg.device": device, "statement_timeout": 0})
            self.session.run(case.sql)
            timing = self.latency(case, f"-c gpuagg.mode=auto -c gpuagg.device={device}")
            measured.timings[f"{device} resident auto"] = timing
        return measured

    def run(self, cases: list[Case], chosen: Collection[str]) -> Iterator[Measured]:
        for case in cases:
            if case.name not in chosen:
                continue
            try:
                yield self.measure(case)
                rows = range(LEAST_ROWS_FOR_CLIENTS, sweep_cases.MOST_ROWS_FOR_ALL_CASES + 1)
                if case.name in sweep_cases.WITH_CLIENTS and case.rows in rows:
                    yield self.measure_clients(case)
            except SqlError as error:
                self.report.add_answer(f"sweep {case.name} of {case.rows:,} rows: {error}", False)
        self.evict()
