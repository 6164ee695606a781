"""Times top-10 searches of a table of names, and compares their answers with a sequential scan."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import names
from bench.loading import literal, split
from bench.names import Table
from bench.timing import Timing, cpu_ms, median_run, through_sql, wall_time
from test.harness.answers import plan_nodes
from test.harness.cluster import Cluster
from test.harness.install import CORES
from test.harness.session import Row, Session

K = 10
MOST_SINGLE_PROBES = 1000
BATCH_BUDGET_MS = 1000

Distances = list[str | None]


@dataclass(frozen=True)
class Method:
    """A kind of index, and the query that it is good at."""

    name: str
    definition: str
    operator: str = "<->"
    filters: bool = False

    def index(self, table: Table) -> str:
        return f"{table.name}_{self.name.lower()}"

    def create(self, table: Table) -> str:
        return f"CREATE INDEX {self.index(table)} ON {table.name} USING {self.definition}"

    def query(self, table: Table, probe: str, columns: str = "name") -> str:
        where = f"WHERE name % {literal(probe)} " * self.filters
        return (
            f"SELECT {columns}, name {self.operator} {literal(probe)} AS distance "
            f"FROM {table.name} {where}ORDER BY distance LIMIT {K}"
        )

    def is_used(self, session: Session, table: Table) -> bool:
        plan = session.explain(self.query(table, table.probes[0]), "COSTS")["Plan"]
        return any(node.get("Index Name") == self.index(table) for node in plan_nodes(plan))


GPUAGG = Method("gpuagg", "gpuagg (name)", "<~>")
GIN = Method("GIN", "gin (name gin_trgm_ops)", filters=True)
GIST = Method("GiST", "gist (name gist_trgm_ops (siglen = 256))")


@contextlib.contextmanager
def rolled_back(session: Session, *statements: str) -> Iterator[None]:
    session.run("BEGIN", *statements)
    try:
        yield
    finally:
        session.run("ROLLBACK")


def on_every_core(table: Table) -> str:
    return f"ALTER TABLE {table.name} SET (parallel_workers = {CORES - 1})"


def scan_in_parts(
    cluster: Cluster, table: Table, queries: Callable[[str], list[str]]
) -> list[list[Row]]:
    """Each core runs the queries on its share of the table's blocks, with no index.

    `queries` is given that share as a subquery. Returns each query's rows from all the shares.
    """

    def scan(blocks: range) -> list[list[Row]]:
        within = f"ctid >= '({blocks.start},0)' AND ctid < '({blocks.stop},0)'"
        share = f"(SELECT ctid, name FROM {table.name} WHERE {within})"
        with names.connect(cluster) as session:
            session.set({"enable_indexscan": "off", "enable_bitmapscan": "off"})
            session.set({"max_parallel_workers_per_gather": 0})
            return [session.rows(sql) for sql in queries(share)]

    with names.connect(cluster) as session:
        blocks = int(session.value(f"SELECT pg_relation_size('{table.name}') / 8192"))
    with ThreadPoolExecutor(CORES) as pool:
        shares = list(pool.map(scan, split(blocks)))
    return [[row for rows in results for row in rows] for results in zip(*shares, strict=True)]


def scan_answers(cluster: Cluster, table: Table, operators: list[str]) -> list[Distances]:
    """The least distances to the first probes, each by its operator."""

    def queries(share: str) -> list[str]:
        return [
            f"SELECT name {operator} {literal(probe)} FROM {share} s ORDER BY 1 LIMIT {K}"
            for probe, operator in zip(table.probes, operators, strict=False)
        ]

    return [
        sorted((distance for (distance,) in rows), key=lambda text: float(text or "inf"))[:K]
        for rows in scan_in_parts(cluster, table, queries)
    ]


def is_right(found: list[Row], want: Distances) -> bool:
    """Rows may tie, so any will do that are distinct and truly at the wanted distances."""
    if len({tid for tid, _, _ in found}) != len(found):
        return False
    return [true for _, true, _ in found] == want == [claimed for _, _, claimed in found]


def single_answers(
    session: Session,
    method: Method,
    table: Table,
    answers: list[Distances],
    seconds: float = math.inf,
) -> list[bool]:
    """For the first probes, or as many as are started within so long."""
    end = time.monotonic() + seconds

    def found(probe: str) -> list[Row]:
        return session.rows(method.query(table, probe, f"ctid, name <-> {literal(probe)}"))

    return [
        is_right(found(q), want)
        for q, want in zip(table.probes, answers, strict=False)
        if time.monotonic() < end
    ]


def batch_query(table: Table, index: str, count: int) -> str:
    probes = f"ARRAY(SELECT q FROM {table.probe_table} WHERE id <= {count} ORDER BY id)"
    return f"SELECT * FROM gpuagg_topk('{index}', {probes}, {K})"


def batch_answers(
    session: Session, table: Table, index: str, count: int, answers: list[Distances]
) -> list[bool]:
    """Checks the first probes' answers in a batch of `count`."""
    rows = session.rows(
        f"SELECT query_no, tid, (SELECT name <-> q FROM {table.name} WHERE ctid = tid), distance "
        f"FROM ({batch_query(table, index, count)}) found JOIN {table.probe_table} "
        f"ON id = query_no WHERE query_no <= {len(answers)} ORDER BY distance"
    )
    return [
        is_right([row[1:] for row in rows if row[0] == str(number)], want)
        for number, want in enumerate(answers, 1)
    ]


class Meter:
    """What a session and the service have done since it was made."""

    def __init__(self, session: Session) -> None:
        self.session = session
        status = session.record("SELECT * FROM gpuagg_status()")
        self.device, self.service_pid = status["device"], int(status["service_pid"] or 0)
        self.start = self.totals()

    def totals(self) -> dict[str, float]:
        row = self.session.record(
            "SELECT searches, search_launches, postings, "
            "search_load_ms, search_count_ms, search_merge_ms "
            f"FROM gpuagg_stats WHERE device = '{self.device}'"
        )
        totals = {name: float(value or 0) for name, value in row.items()}
        return totals | {"cpu_ms": cpu_ms(self.session.pid) + cpu_ms(self.service_pid)}

    def read(self) -> dict[str, float]:
        return {name: total - self.start[name] for name, total in self.totals().items()}


@dataclass
class Singles:
    """Each of the first probes as a query of its own."""

    sql_ms: list[float]
    client_ms: list[float]
    spent: dict[str, float]

    def facts(self) -> dict[str, float]:
        ordered, runs = sorted(self.sql_ms), len(self.sql_ms) + len(self.client_ms)
        return {
            "probes": len(ordered),
            "median": statistics.median(ordered),
            "mean": statistics.mean(ordered),
            "95th percentile": ordered[len(ordered) * 95 // 100],
            "client, median": statistics.median(self.client_ms),
            "CPU, mean": self.spent["cpu_ms"] / runs,
        }

    def times_as_long_as(self, other: "Singles") -> float:
        """Over the probes that both ran."""
        mine, theirs = zip(*zip(self.sql_ms, other.sql_ms, strict=False), strict=True)
        return float(statistics.median(mine) / statistics.median(theirs))


def time_singles(session: Session, method: Method, table: Table, budget_ms: float) -> Singles:
    def each_probe(measure: Callable[[str], float], count: int, most_ms: float) -> list[float]:
        times: list[float] = []
        for probe in table.probes[:count]:
            if sum(times) < most_ms:
                times.append(measure(method.query(table, probe)))
        return times

    session.run(method.query(table, table.probes[-1]))
    meter = Meter(session)
    sql_ms = each_probe(lambda sql: through_sql(session, sql).ms, MOST_SINGLE_PROBES, budget_ms)
    client_ms = each_probe(
        lambda sql: wall_time(lambda: session.run(sql))[0], len(sql_ms), budget_ms / 4
    )
    return Singles(sql_ms, client_ms, meter.read())


def time_batch(session: Session, table: Table, index: str) -> dict[str, float]:
    """One call of gpuagg_topk() with all the probes, or as many as the budget has time for."""
    trial = min(len(table.probes), 200)
    trial_ms = min(through_sql(session, batch_query(table, index, trial)).ms for _ in range(2))
    count = min(max(int(trial * BATCH_BUDGET_MS / trial_ms), trial), len(table.probes))
    meter, sql, runs = Meter(session), batch_query(table, index, count), []

    def once() -> Timing:
        runs.append(through_sql(session, sql))
        return runs[-1]

    ms = median_run(once, budget_ms=BATCH_BUDGET_MS).ms
    spent, asked = meter.read(), count * len(runs)
    return {
        "probes": count,
        "queries/s": count * 1000 / ms,
        "kernel, queries/s": asked * 1000 / spent["search_count_ms"],
        "searches a probe": spent["searches"] / asked,
        "postings a probe": spent["postings"] / asked,
        "merge, us": spent["search_merge_ms"] * 1000 / asked,
        "CPU, us": spent["cpu_ms"] * 1000 / asked,
    }
