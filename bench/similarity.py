"""The sections that set the similarity index beside pg_trgm's, and its codecs beside each other."""

import contextlib
import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench import names, searches
from bench.loading import run_in_parallel
from bench.names import Table
from bench.queries import gpuagg_session
from bench.report import Figures, Report
from bench.searches import GIN, GIST, GPUAGG, Distances, Method, Singles, rolled_back
from bench.timing import capped, cpu_ms, wall_time
from test.harness.cluster import Cluster
from test.harness.install import CORES, pg_major
from test.harness.session import Session

CODECS = [
    "auto",
    *["copy", "bitpack", "varint", "bitpack_copy", "bitpack_varint"],
    *["delta", "delta_bitpack", "delta_varint", "delta_bitpack_copy", "delta_bitpack_varint"],
]

# GiST takes about 20 seconds to build for each million.
MOST_GIST_ROWS = 2_000_000
MOST_INSERTS = 100_000
SINGLES_BUDGET_MS = 2000
PEER_CHECK_SECONDS = 1.5
MEGABYTE = 2**20


def megabytes(session: Session, index: str) -> float:
    return int(session.value(f"SELECT pg_relation_size('{index}')")) / MEGABYTE


@dataclass
class SimilaritySections:
    cluster: Cluster
    report: Report
    table: Table
    devices: list[str]
    build_cap_seconds: float
    answers: list[Distances] = field(default_factory=list)
    built: list[Method] = field(default_factory=list)

    def add_table(self, title: str, figures: Figures) -> None:
        self.report.add_table(f"{self.table.name}: {title}", figures)

    def judge(self, what: str, right: bool) -> None:
        self.report.add_answer(f"{self.table.name}, {what}", right)

    def on_device(self, device: str) -> Session:
        return gpuagg_session(self.cluster, device, database=names.DATABASE)

    def only(
        self, session: Session, kept: Method | None
    ) -> contextlib.AbstractContextManager[None]:
        """Hides the table's other indexes, and then undoes all that was done."""
        others = [method.index(self.table) for method in self.built if method != kept]
        return rolled_back(session, *(f"DROP INDEX {index}" for index in others))

    def scan(self) -> None:
        """Takes a few seconds on each core, at any size."""
        share = CORES / self.table.rows
        theirs, ours = min(max(int(1e6 * share), 2), 16), min(max(int(6e6 * share), 3), 34)
        operators = [GIST.operator] * theirs + [GPUAGG.operator] * ours
        self.answers = searches.scan_answers(self.cluster, self.table, operators)
        print(f"{len(self.answers)} probes are checked against a scan, {theirs} with pg_trgm's <->")

    def time_build(self, session: Session, method: Method) -> dict[str, float]:
        before = cpu_ms(session.pid)
        with capped(session, 0 if method == GPUAGG else self.build_cap_seconds):
            ms, _ = wall_time(lambda: session.run(method.create(self.table)))
            return {
                "build, s": ms / 1000,
                "CPU, s": (cpu_ms(session.pid) - before) / 1000,
                "MB": megabytes(session, method.index(self.table)),
            }
        print(f"{method.name} was not built in {self.build_cap_seconds:g} s")
        return {}

    def methods(self) -> list[Method]:
        return [GPUAGG, GIN, GIST] if self.table.rows <= MOST_GIST_ROWS else [GPUAGG, GIN]

    def build_alone(self, method: Method) -> dict[str, float]:
        with names.connect(self.cluster) as session:
            session.set({"max_parallel_maintenance_workers": 0})
            return self.time_build(session, method)

    def report_builds(self, builds: dict[Method, dict[str, float]]) -> None:
        """Adds GIN's on every core."""
        self.built = [method for method, facts in builds.items() if facts]
        figures = {method.name: facts for method, facts in builds.items()}
        if pg_major() >= 18 and CORES > 1 and GIN in self.built:
            with names.connect(self.cluster) as session, self.only(session, None):
                session.run(searches.on_every_core(self.table))
                parallel = figures[f"GIN, {CORES} processes"] = self.time_build(session, GIN)
                parallel.pop("CPU, s", None)
        self.add_table("indexes", figures)

    def time_method(self, session: Session, engine: str, method: Method) -> Singles:
        with self.only(session, method):
            self.judge(f"{engine} uses its index", method.is_used(session, self.table))
            seconds = math.inf if method == GPUAGG else PEER_CHECK_SECONDS
            verdicts = searches.single_answers(session, method, self.table, self.answers, seconds)
            if method.filters:
                print(f"{engine} found the top {searches.K} for {sum(verdicts)} of {len(verdicts)}")
            else:
                self.judge(f"{engine} against the sequential scan", all(verdicts))
            return searches.time_singles(session, method, self.table, SINGLES_BUDGET_MS)

    def singles(self) -> None:
        ours, peers = {}, {}
        for device in self.devices:
            with self.on_device(device) as session:
                prewarm = f"SELECT gpuagg_prewarm('{GPUAGG.index(self.table)}')"
                ms, _ = wall_time(functools.partial(session.run, prewarm))
                self.report.add_facts(f"{self.table.name}: {device} prewarm", {"ms": ms})
                run = ours[device] = self.time_method(session, device, GPUAGG)
            asked = len(run.sql_ms) + len(run.client_ms)
            self.judge(f"{device} did every search", run.spent["searches"] >= asked)
        with names.connect(self.cluster) as session:
            ours["no service"] = self.time_method(session, "no service", GPUAGG)
            session.set({"enable_seqscan": "off"})
            for method in self.built[1:]:
                peers[method.name] = self.time_method(session, method.name, method)
        figures = {engine: run.facts() for engine, run in (ours | peers).items()}
        for engine, run in ours.items():
            for name, peer in peers.items():
                figures[engine][f"{name} / this"] = peer.times_as_long_as(run)
        self.add_table("one query, ms", figures)

    def time_batch(self, device: str, method: Method) -> dict[str, float]:
        index, what = method.index(self.table), f"gpuagg_topk() of {method.name} on {device}"
        with self.on_device(device) as session:
            facts = searches.time_batch(session, self.table, index)
            count = int(facts["probes"])
            verdicts = searches.batch_answers(session, self.table, index, count, self.answers)
        self.judge(f"{what} against the sequential scan", all(verdicts))
        self.judge(f"{what} did every search there", facts.pop("searches a probe") >= 1)
        return facts

    def batches(self) -> None:
        self.add_table("gpuagg_topk()", {d: self.time_batch(d, GPUAGG) for d in self.devices})

    def codecs(self) -> None:
        """On the first device."""
        methods = [
            dataclasses.replace(GPUAGG, name=c, definition=f"gpuagg (name) WITH (codec = '{c}')")
            for c in CODECS
        ]
        run_in_parallel(self.cluster, [m.create(self.table) for m in methods], names.DATABASE)
        figures = {}
        with names.connect(self.cluster) as session:
            for method in methods:
                index = method.index(self.table)
                size = {"MB": megabytes(session, index)}
                figures[method.name] = size | self.time_batch(self.devices[0], method)
                session.run(f"SELECT gpuagg_evict('{index}')", f"DROP INDEX {index}")
        self.add_table(f"codecs on {self.devices[0]}", figures)

    def inserts(self) -> None:
        """One statement adds a tenth more rows, with every merge that they cause. It goes last."""
        count = min(self.table.rows // 10, MOST_INSERTS)
        position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
        figures = {}
        with names.connect(self.cluster) as session:
            session.run(f"CREATE TEMP TABLE added AS TABLE {self.table.name} LIMIT {count}")
            for method in [None, *self.built]:
                with self.only(session, method):
                    wal, cpu = int(session.value(position)), cpu_ms(session.pid)
                    ms, _ = wall_time(
                        lambda: session.run(f"INSERT INTO {self.table.name} TABLE added")
                    )
                    figures[method.name if method else "no index"] = {
                        "us": ms * 1000 / count,
                        "CPU, us": (cpu_ms(session.pid) - cpu) * 1000 / count,
                        "WAL bytes": (int(session.value(position)) - wal) / count,
                    }
        self.add_table(f"each of {count:,} inserts", figures)


def build(tables: list[SimilaritySections]) -> None:
    """Each index has one process, and they are built side by side if there are spare cores."""
    with ThreadPoolExecutor(max(CORES // 2, 1)) as pool:
        builds = [{m: pool.submit(each.build_alone, m) for m in each.methods()} for each in tables]
    for each, started in zip(tables, builds, strict=True):
        each.report_builds({method: future.result() for method, future in started.items()})
