"""The sections in which x is written to while q1 reads it resident. They change x for good."""

import contextlib
import random
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import h2o
from bench.queries import gpuagg_session, postgres_session
from bench.report import Report
from bench.timing import median_run, through_sql
from test.harness.answers import difference
from test.harness.cluster import Cluster
from test.harness.install import CORES, check, run
from test.harness.session import Session

Q1 = h2o.QUERIES["q1"]
APPENDS_A_SECOND = 10
ROWS_AN_APPEND = 1000


@dataclass
class WriterSections:
    cluster: Cluster
    report: Report
    rows: int

    @contextlib.contextmanager
    def scenario(self, title: str, device: str) -> Iterator[tuple[Session, dict[str, float]]]:
        """Yields a session with q1's columns resident, and the facts to add to."""
        facts: dict[str, float] = {}
        with gpuagg_session(self.cluster, device) as session:
            session.run("VACUUM x", "SELECT gpuagg_prewarm('x', '{id1,v1}')")
            facts["before, ms"] = median_run(lambda: through_sql(session, Q1)).ms
            yield session, facts
            facts["after, ms"] = median_run(lambda: through_sql(session, Q1)).ms
            facts["resident %"] = 100 * float(
                session.value(
                    "SELECT resident_share FROM gpuagg_resident "
                    f"WHERE relation = 'x'::regclass AND attname = 'v1' AND device = '{device}'"
                )
            )
            with postgres_session(self.cluster) as postgres:
                problem = difference(postgres.query(Q1), session.query(Q1))
            session.set({"gpuagg.residency": "off"})
            facts["streaming, ms"] = median_run(lambda: through_sql(session, Q1), runs=3).ms
        self.report.add_answer(f"q1, {device} {title} against PostgreSQL", problem is None)
        self.report.add_facts(f"{device} q1, {title}", facts)

    def scattered(self, device: str) -> None:
        # After a checkpoint each update logs whole pages, which gives the check the most to read.
        self.cluster.configure({"full_page_writes": "on"})
        self.cluster.control("reload")
        with postgres_session(self.cluster) as session:
            session.run("CHECKPOINT")
        with self.scenario("0.1% of pages updated", device) as (session, facts):
            blocks = int(session.value("SELECT pg_relation_size('x') / 8192"))
            chosen = random.Random(blocks).sample(range(blocks), max(blocks // 1000, 1))
            tids = ",".join(f'"({block},2)"' for block in chosen)
            session.run(f"UPDATE x SET v1 = v1 % 5 + 1 WHERE ctid = ANY ('{{{tids}}}'::tid[])")
            facts["first query, ms"] = through_sql(session, Q1).ms

    def append(self, device: str, seconds: int) -> None:
        def write() -> None:
            start = time.monotonic()
            with postgres_session(self.cluster) as writer:
                for n in range(seconds * APPENDS_A_SECOND):
                    time.sleep(max(start + n / APPENDS_A_SECOND - time.monotonic(), 0))
                    first = self.rows + 1 + n * ROWS_AN_APPEND
                    rows = h2o.rows_query(self.rows, first, first + ROWS_AN_APPEND - 1)
                    writer.run(f"INSERT INTO x {rows}")

        title = f"{APPENDS_A_SECOND * ROWS_AN_APPEND:,} rows/s appended for {seconds} s"
        with self.scenario(title, device) as (session, facts), ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            times = [through_sql(session, Q1).ms]
            while not writing.done():
                time.sleep(0.05)
                times.append(through_sql(session, Q1).ms)
            writing.result()
            facts["median during, ms"] = statistics.median(times)
            facts["worst during, ms"] = max(times)

    def unvacuumed(self, device: str) -> None:
        with self.scenario("a fifth outside the visibility map", device) as (session, facts):
            present = int(session.value("SELECT count(*) FROM x WHERE v1 > 0"))
            for file in h2o.append(self.cluster, self.rows, present + 1, present // 4):
                file.unlink()
            facts["first query, ms"] = through_sql(session, Q1).ms

    def pgbench(self, device: str, seconds: int) -> None:
        """Write throughput without the library, and with it loaded and the tables resident."""

        def pgbench(preload: str, *arguments: str) -> str:
            env = self.cluster.env() | {"PGOPTIONS": f"-c session_preload_libraries={preload}"}
            return check(run([self.cluster.installation.program("pgbench"), *arguments], env))

        clients = str(max(CORES // 2, 1))
        rates: dict[str, list[float]] = {"": [], "gpuagg": []}
        pgbench("", "--initialize", "--quiet", "--scale", clients)
        with gpuagg_session(self.cluster, device) as session:
            for preload in ("", "gpuagg", "gpuagg", ""):
                action = "gpuagg_prewarm" if preload else "gpuagg_evict"
                session.run("VACUUM pgbench_accounts", f"SELECT {action}('pgbench_accounts')")
                output = pgbench(preload, "-c", clients, "-j", clients, "-T", str(seconds))
                rates[preload].append(float(re.findall(r"tps = ([\d.]+)", output)[0]))
        without, loaded = (statistics.mean(values) for values in rates.values())
        facts = {"without": without, "with": loaded, "with, % of without": 100 * loaded / without}
        self.report.add_facts(f"{device} pgbench transactions/s", facts)
