"""Runs a suite under gpuagg.mode off, auto and force, and reports what each query gained."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench import duck
from bench.queries import gpuagg_session, postgres_session
from bench.report import Report, print_table
from bench.suite import Suite
from bench.timing import Timing, capped, describe_offload, median_run, through_sql, wall_time
from test.harness.answers import FLOAT8, NUMERIC, Node, difference, gpuagg_nodes, usual_spelling
from test.harness.cluster import Cluster
from test.harness.install import CORES
from test.harness.session import Result, Row, Session, SqlError

MODES = ["auto", "force"]

STAGES = [
    *(
        f"{stage} Time"
        for stage in ("Planning", "Feed", "Prepare", "Evaluate", "Group", "Finalize")
    ),
    "Mapped Values",
]
SAME_PLAN = "(same plan)"

# A query whose first run took longer is not run again. Nor is one whose timed runs used the budget.
REPEAT_OFF_UNDER_MS = 1500
REPEAT_UNDER_MS = 3000
BUDGET_MS = 500

LATE_ANSWER_SECONDS = 120


def engine_name(mode: str, device: str) -> str:
    return mode if mode == "off" else f"{device} {mode}"


def difference_from_duckdb(theirs: list[tuple[Any, ...]], ours: Result) -> str | None:
    """DuckDB pads no text, and divides and averages in floating point."""
    types = [FLOAT8 if kind == NUMERIC else kind for kind in ours.types]

    def comparable(rows: list[Row]) -> Result:
        def spelt(value: Any, kind: int) -> str | None:
            return usual_spelling(None if value is None else str(value), kind)

        return Result(ours.names, types, [tuple(map(spelt, row, types)) for row in rows])

    return difference(comparable(theirs), comparable(ours.rows))


@dataclass
class ModeSections:
    cluster: Cluster
    report: Report
    suite: Suite
    answers: dict[str, Result] = field(default_factory=dict)
    duckdb_answers: dict[str, list[tuple[Any, ...]]] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    # By query: the plans that have been timed.
    plans: dict[str, list[tuple[Node, Timing]]] = field(default_factory=lambda: defaultdict(list))

    def title(self, engine: str) -> str:
        return f"{self.suite.name} {engine}"

    def late_answers(self) -> None:
        """Lets the queries that PostgreSQL was stopped in run to their end, side by side."""

        def answer(name: str) -> None:
            with postgres_session(self.cluster) as session, capped(session, LATE_ANSWER_SECONDS):
                self.answers[name] = session.query(self.suite.queries[name])

        late = [name for name in self.report.timings[self.title("off")] if name not in self.answers]
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(answer, late))

    def duckdb(self, folders: list[Path], cap_seconds: float, late_answers: bool) -> None:
        title = "DuckDB, and PostgreSQL's late answers" if late_answers else "DuckDB"
        with self.report.step(self.title(title)), ThreadPoolExecutor(1) as pool:
            beside = pool.submit(self.late_answers if late_answers else lambda: None)
            job = self.suite.duckdb_job(cap_seconds)
            for run in duck.run_all(folders, job, self.cluster.home, beside):
                self.report.timings[self.title(f"DuckDB {run.version}")] = run.timings
                self.duckdb_answers = run.answers
            beside.result()
        for name, answer in self.answers.items():
            if name in self.duckdb_answers:
                problem = difference_from_duckdb(self.duckdb_answers[name], answer)
                self.add_verdict(f"{name}, off against DuckDB", problem)

    def add_verdict(self, what: str, problem: str | None) -> None:
        self.report.add_answer(f"{self.suite.name} {what}", problem is None)
        if problem:
            print(problem)

    def judge(self, engine: str, name: str, got: Result) -> None:
        """Against PostgreSQL's answer, or if there is none, DuckDB's."""
        if name in self.answers:
            peer, problem = "off", difference(self.answers[name], got)
        elif name in self.duckdb_answers:
            peer, problem = "DuckDB", difference_from_duckdb(self.duckdb_answers[name], got)
        else:
            self.unchecked.append(name)
            return
        self.add_verdict(f"{name}, {engine} against {peer}", problem)

    def measure(self, session: Session, engine: str, name: str, cap_seconds: float) -> Timing:
        """The first run gives the answer, and is the only one if it is slow."""
        sql, timing = self.suite.queries[name], Timing(cap_seconds * 1000, over_cap=True)
        with capped(session, cap_seconds):
            first_ms, got = wall_time(lambda: session.query(sql))
            if engine == "off":
                self.answers[name] = got
            else:
                self.judge(engine, name, got)
            timing = Timing(first_ms, len(got.rows))
            if first_ms < (REPEAT_OFF_UNDER_MS if engine == "off" else REPEAT_UNDER_MS):
                timing = median_run(lambda: through_sql(session, sql), budget_ms=BUDGET_MS)
            timing.first_ms = first_ms
        return timing

    def time_query(self, session: Session, engine: str, name: str, cap_seconds: float) -> Timing:
        session.set({"statement_timeout": 0})
        session.notices.clear()
        plan = session.explain(self.suite.queries[name], "VERBOSE, COSTS OFF")["Plan"]
        for notice in dict.fromkeys(session.notices if engine.endswith("force") else []):
            print(f"{name}: {notice.splitlines()[0].removeprefix('NOTICE:  ')}")
        for earlier, timing in self.plans[name]:
            if earlier == plan:
                return replace(timing, offload=f"{timing.offload} {SAME_PLAN}")
        timing = self.measure(session, engine, name, cap_seconds)
        if not timing.node:
            timing.offload = describe_offload(gpuagg_nodes({"Plan": plan}))
        self.plans[name].append((plan, timing))
        return timing

    def run(self, mode: str, device: str, names: list[str], cap_seconds: float) -> None:
        engine = engine_name(mode, device)
        with self.report.step(self.title(engine)), self.cluster.connect() as session:
            session.set({"gpuagg.mode": mode, "gpuagg.device": device})
            timings = self.report.timings[self.title(engine)]
            for name in names:
                try:
                    timings[name] = self.time_query(session, engine, name, cap_seconds)
                except SqlError as error:
                    self.report.add_answer(f"{name}, {engine}: {error}", False)
                self.report.save()

    def check_only(self, devices: list[str]) -> None:
        """Compares each answer under require with PostgreSQL's, side by side and untimed."""

        def check(name: str) -> None:
            with postgres_session(self.cluster) as session:
                self.answers[name] = session.query(self.suite.queries[name])
            for device in devices:
                with gpuagg_session(self.cluster, device) as session:
                    self.judge(f"{device} require", name, session.query(self.suite.queries[name]))

        with self.report.step(self.title("answers")), ThreadPoolExecutor(CORES) as pool:
            list(pool.map(check, self.suite.queries))

    def run_device(self, device: str, cap_seconds: float) -> None:
        with self.report.step(self.title(f"{device} prewarm")):
            self.suite.prewarm(self.cluster, device)
        for mode in MODES:
            self.run(mode, device, list(self.suite.queries), cap_seconds)
        self.print_stages(device)
        self.print_times(device)

    def print_stages(self, device: str) -> None:
        """Of each query's outermost GpuAgg node."""
        title = self.title(engine_name("force", device))
        figures = {
            name: {"first run": timing.first_ms or timing.ms, "all": timing.ms}
            | {s.split()[0]: timing.node[s] for s in STAGES if timing.node}
            for name, timing in self.report.timings[title].items()
        }
        self.report.add_table(f"{title}, ms", figures)

    def print_times(self, device: str) -> None:
        report, names, prefix = self.report, list(self.suite.queries), self.title("")
        off, *ours = (self.title(engine_name(mode, device)) for mode in ["off", *MODES])
        peers = [p for p in (off, report.faster_duckdb(prefix)) if p and report.timings[p]]
        columns = [["ms, or ratio", *names, "geomean"]]
        columns += [report.time_line(e, names) for e in [*report.duckdbs(prefix), off, *ours]]
        columns += [report.ratio_line(peer, engine, names) for peer in peers for engine in ours]
        for mode, engine in zip(MODES, ours, strict=True):
            timings = report.timings[engine]
            cells = [timings[name].offload if name in timings else "error" for name in names]
            offloaded = sum(cell.startswith("yes") for cell in cells)
            columns.append([f"offloaded, {mode}", *cells, f"{offloaded} of {len(names)}"])
        for column in columns:
            column[0] = column[0].replace(prefix, "").replace(f"{device} ", "")
        print(f"\n{self.suite.name} on {device}")
        print_table([list(line) for line in zip(*columns, strict=True)])
        print(
            f"{SAME_PLAN}: the plan of an earlier mode, whose time is shown. It was not run again."
        )
        if self.unchecked:
            print(f"no peer's answer at this size: {', '.join(dict.fromkeys(self.unchecked))}")
