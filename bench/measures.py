"""The section that times word similarity, LIKE, edit distance and subsequences on the names."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from bench import names
from bench.loading import literal, run_in_parallel
from bench.names import Table
from bench.queries import gpuagg_session
from bench.report import Figures, Report
from bench.searches import GIN, GIST, K, Meter, Method, on_every_core, rolled_back
from bench.similarity import megabytes
from bench.timing import through_sql
from test.harness.answers import plan_nodes
from test.harness.cluster import Cluster
from test.harness.session import Row, Session

MOST_PROBES = 200
CHECKED_PROBES = 2
BUDGET_MS = 1200

TRIGRAMS = Method("trigrams", "gpuagg (name gpuagg_trgm_ops)")
EDITS = Method("edits", "gpuagg (name gpuagg_edit_ops)")
SEQUENCES = Method("sequences", "gpuagg (name gpuagg_text_sequence_ops)")


def nearest(distance: str, condition: str = "true") -> str:
    return f"SELECT {distance} FROM {{table}} WHERE {condition} ORDER BY 1 LIMIT {K}"


def matching(condition: str) -> str:
    return f"SELECT name FROM {{table}} WHERE {condition}"


def middle(probe: str) -> str:
    """A pattern for five characters of the probe."""
    part = probe[max(len(probe) - 5, 0) // 2 :][:5]
    return "%" + "".join("\\" * (letter in "\\%_") + letter for letter in part) + "%"


@dataclass(frozen=True)
class Task:
    """Each of the stock ways is an index, or None for a scan, with its query if that differs."""

    name: str
    index: Method
    query: str
    stock: dict[Method | None, str | None]
    argument: Callable[[str], str] = str


TASKS = [
    Task("word similarity, top 10", TRIGRAMS, nearest("name <->> {q}"),
         {GIN: nearest("name <->> {q}", "name %> {q}"), GIST: None}),
    Task("word similarity, %>", TRIGRAMS, matching("name %> {q}"), {GIN: None}),
    Task("LIKE", TRIGRAMS, matching("name LIKE {q}"), {GIN: None}, middle),
    Task("ILIKE", TRIGRAMS, matching("name ILIKE {q}"), {GIN: None}, middle),
    Task("edit distance, top 10", EDITS, nearest("name <!> {q}"),
         {None: nearest("levenshtein(name, {q})")}),
    Task("subsequence, top 10", SEQUENCES, nearest("name <|> {q}"), {None: None}),
]  # fmt: skip


@dataclass
class MeasureSections:
    cluster: Cluster
    report: Report
    table: Table
    devices: list[str]

    def queries(self, task: Task, text: str | None = None) -> list[str]:
        return [
            (text or task.query).format(table=self.table.name, q=literal(task.argument(probe)))
            for probe in self.table.probes[:MOST_PROBES]
        ]

    def judge(self, what: str, right: bool) -> None:
        self.report.add_answer(f"{self.table.name}, {what}", right)

    def only(self, kept: Method | None) -> list[str]:
        """Statements that hide the other indexes. With none, a scan has every core."""
        if not kept:
            scans = ["SET enable_indexscan = off", "SET enable_bitmapscan = off"]
            return [*scans, "SET parallel_setup_cost = 0", on_every_core(self.table)]
        others = {TRIGRAMS, GIN, GIST} - {kept}
        return [f"DROP INDEX {method.index(self.table)}" for method in others]

    def time(self, session: Session, index: Method | None, queries: list[str]) -> list[float]:
        if index:
            plans = [session.explain(sql, "COSTS")["Plan"] for sql in queries[:10]]
            used = {node.get("Index Name") for plan in plans for node in plan_nodes(plan)}
            self.judge(f"{index.name} is used", index.index(self.table) in used)
        session.run(queries[-1])
        times: list[float] = []
        while len(times) < len(queries) and (len(times) < 5 or sum(times) < BUDGET_MS):
            times.append(through_sql(session, queries[len(times)]).ms)
        return times

    def answers(self, session: Session, task: Task) -> list[list[Row]]:
        return [sorted(session.rows(sql)) for sql in self.queries(task)[:CHECKED_PROBES]]

    def run_task(self, task: Task) -> Figures:
        peers, ours = {}, {}
        with names.connect(self.cluster) as session:
            with rolled_back(session, *self.only(None)):
                want = self.answers(session, task)
            for index, text in task.stock.items():
                with rolled_back(session, *self.only(index)):
                    times = self.time(session, index, self.queries(task, text))
                peers[index.name if index else "scan"] = times
        for device in self.devices:
            session = gpuagg_session(self.cluster, device, database=names.DATABASE)
            with session, rolled_back(session, *self.only(task.index)):
                self.judge(f"{task.name} on {device}", self.answers(session, task) == want)
                meter = Meter(session)
                times = self.time(session, task.index, self.queries(task))
                self.judge(f"{device} searched", meter.read()["searches"] > len(times) / 2)
                ours[device] = times
        figures: Figures = {}
        for engine, times in (ours | peers).items():
            median, mean = statistics.median(times), statistics.mean(times)
            figures[engine] = {"probes": len(times), "median": median, "mean": mean}
        for device, times in ours.items():
            for name, theirs in peers.items():
                both = min(len(times), len(theirs))
                ratio = statistics.median(theirs[:both]) / statistics.median(times[:both])
                figures[device][f"{name} / this"] = ratio
        return figures

    def measures(self) -> None:
        """Leaves the table with the indexes that it had."""
        with names.connect(self.cluster) as session:
            session.run("CREATE EXTENSION IF NOT EXISTS fuzzystrmatch")
            methods = {m.index(self.table): m for m in (GIST, GIN, TRIGRAMS, EDITS, SEQUENCES)}
            added = [i for i in methods if session.rows(f"SELECT WHERE to_regclass('{i}') IS NULL")]
            creates = [methods[index].create(self.table) for index in added]
            run_in_parallel(self.cluster, creates, names.DATABASE)
            sizes = {method.name: megabytes(session, index) for index, method in methods.items()}
            self.report.add_facts(f"{self.table.name}: indexes, MB", sizes)
            for task in TASKS:
                self.report.add_table(f"{self.table.name}: {task.name}, ms", self.run_task(task))
            session.run(*(f"DROP INDEX {index}" for index in added))
