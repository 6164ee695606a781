"""Runs a suite under gpuagg.mode off, auto and force, and reports what each query gained."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench import duck
from bench.report import Report, print_table
from bench.suite import Suite
from bench.timing import Timing, capped, median_run, through_sql, wall_time
from test.harness.answers import FLOAT8, NUMERIC, Node, difference, gpuagg_nodes, usual_spelling
from test.harness.cluster import Cluster
from test.harness.session import Result, Row, Session, SqlError

MODES = ["auto", "force"]

# A plan that took longer than this is not run again under another mode.
SLOW_MS = 1000

# Nor is one that took this long repeated, unless its first run may have been loading columns.
REPEAT_UNDER_MS = 3000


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
    slow_plans: list[tuple[Node, Timing]] = field(default_factory=list)

    def title(self, engine: str) -> str:
        return f"{self.suite.name} {engine}"

    def duckdb(self, folders: list[Path]) -> None:
        with self.report.step(self.title("DuckDB")):
            for run in duck.run_all(folders, self.suite.duckdb_job(), self.cluster.home):
                self.report.timings[self.title(f"DuckDB {run.version}")] = run.timings
                self.duckdb_answers = run.answers

    def judge(self, engine: str, name: str, got: Result) -> None:
        """Against PostgreSQL's answer, or if there is none, DuckDB's."""
        if name in self.answers:
            peer, problem = "off", difference(self.answers[name], got)
        elif name in self.duckdb_answers:
            peer, problem = "DuckDB", difference_from_duckdb(self.duckdb_answers[name], got)
        else:
            if engine != "off":
                print(f"no peer gave an answer to check against: {name}, {engine}")
            return
        self.report.add_answer(f"{name}, {engine} against {peer}", problem is None)
        if problem:
            print(problem)

    def measure(self, session: Session, engine: str, name: str, cap_seconds: float) -> Timing:
        """The first run gives the answer, and makes the columns resident."""
        sql, timing = self.suite.queries[name], Timing(cap_seconds * 1000, over_cap=True)
        with capped(session, cap_seconds):
            first_ms, got = wall_time(lambda: session.query(sql))
            self.judge(engine, name, got)
            if engine == "off":
                self.answers[name] = got
                timing = Timing(first_ms, len(got.rows))
            if engine != "off" or first_ms < REPEAT_UNDER_MS:
                timing = median_run(lambda: through_sql(session, sql))
            timing.first_ms = first_ms
        return timing

    def time_query(self, mode: str, device: str, name: str, cap_seconds: float) -> Timing:
        with self.cluster.connect() as session:
            session.set({"gpuagg.mode": mode, "gpuagg.device": device})
            plan = session.explain(self.suite.queries[name], "VERBOSE, COSTS OFF")["Plan"]
            for notice in dict.fromkeys(session.notices if mode == "force" else []):
                print(f"{name}: {notice.splitlines()[0].removeprefix('NOTICE:  ')}")
            for earlier, timing in self.slow_plans:
                if earlier == plan:
                    return replace(timing, offload=f"{timing.offload} (not run again)")
            timing = self.measure(session, engine_name(mode, device), name, cap_seconds)
        if timing.over_cap and gpuagg_nodes({"Plan": plan}):
            timing.offload = "over the cap"
        if timing.ms > SLOW_MS:
            self.slow_plans.append((plan, timing))
        return timing

    def run(self, mode: str, device: str, names: list[str], cap_seconds: float) -> None:
        engine = engine_name(mode, device)
        with self.report.step(self.title(engine)):
            timings = self.report.timings[self.title(engine)]
            for name in names:
                try:
                    timings[name] = self.time_query(mode, device, name, cap_seconds)
                except SqlError as error:
                    self.report.add_answer(f"{name}, {engine}: {error}", False)

    def print_times(self, device: str) -> None:
        report, names, prefix = self.report, list(self.suite.queries), self.title("")
        off, *ours = (self.title(engine_name(mode, device)) for mode in ["off", *MODES])
        peers = [off, *filter(None, [report.faster_duckdb(prefix)])]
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
