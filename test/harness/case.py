"""The base of the Python tests. The runner gives each class a cluster of its own."""

import contextlib
import os
import re
import shutil
import unittest
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from test.harness.answers import Node, difference, gpuagg_nodes, query_in_mode
from test.harness.cluster import Cluster, temporary_cluster, wait_until
from test.harness.session import Session, SqlError

SERVER_TROUBLE = re.compile(
    r"terminating any other active server processes|TRAP:|Sanitizer|runtime error:"
    r"|WARNING: .*(leak|was not closed|still referenced)"
)

# The values of gpuagg.strategy and gpuagg.probe, and what EXPLAIN calls each.
STRATEGIES = {
    "shared": "shared-memory table",
    "direct": "direct index",
    "hash": "hash table",
    "partition": "partition then hash",
    "sort": "sort then reduce",
}
PROBES = {"linear": "linear", "quadratic": "quadratic", "double": "double hashing"}


@dataclass(frozen=True)
class Options:
    """What the command line tells the tests."""

    device: str
    seed: int
    queries: int
    stress_checks: int
    faults: int
    fault_stride: int
    crashes: int
    damages: int
    load_seconds: int
    smith_queries: int
    upgrade_from: str | None


def workers(count: int) -> dict[str, Any]:
    """Settings under which even a small table is scanned by this many parallel workers."""
    return {
        "max_parallel_workers_per_gather": count,
        "min_parallel_table_scan_size": 0,
        "parallel_setup_cost": 0,
        "parallel_tuple_cost": 0,
    }


class ClusterTest(unittest.TestCase):
    """Each test has a new session `db`, and an empty schema first in every session's path."""

    server_settings: ClassVar[dict[str, Any]] = {}
    cluster: ClassVar[Cluster]
    options: ClassVar[Options]

    def setUp(self) -> None:
        self.log_start = len(self.cluster.log_text())
        self.db = self.connect()
        self.db.run("DROP SCHEMA IF EXISTS scratch CASCADE", "CREATE SCHEMA scratch")

    def tearDown(self) -> None:
        log = self.cluster.log_text()[self.log_start :]
        if trouble := SERVER_TROUBLE.search(log):
            self.fail(f"the server logged:\n{log[max(trouble.start() - 1000, 0) :][:4000]}")

    def connect(self, cluster: Cluster | None = None, database: str = "postgres") -> Session:
        session = self.enterContext((cluster or self.cluster).connect(database))
        session.run("SET search_path = scratch, public")
        return session

    def report(self, figures: str) -> None:
        print(f"{type(self).__name__}: {figures}")

    def service_pid(self, session: Session | None = None) -> int:
        return int((session or self.db).value("SELECT service_pid FROM gpuagg_status()"))

    def evict(self, *relations: str) -> None:
        """Waits until the device holds nothing, which shows that no query has left anything."""

        def is_empty() -> bool:
            self.db.run(*(f"SELECT gpuagg_evict('{name}')" for name in relations))
            return self.memory_used() == 0

        wait_until(is_empty, "the device's memory is all free", 30)

    def need(self, program: str) -> str:
        """Returns its path, or skips the test."""
        path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
        return path or self.skipTest(f"{program} is not installed")

    def memory_used(self) -> int:
        return int(self.db.value("SELECT memory_used FROM gpuagg_status()"))

    def reconfigure(self, name: str, value: str) -> None:
        """Changes a cluster-wide setting until the end of the test."""

        def apply(text: str) -> None:
            self.cluster.configure({name: text})
            self.cluster.control("reload")
            wait_until(lambda: self.db.value(f"SHOW {name}") == text, f"{name} is {text}")

        self.addCleanup(apply, self.db.value(f"SHOW {name}"))
        apply(value)

    def start_standby(self) -> Cluster:
        """Restarts the cluster, and so replaces `db`."""
        self.cluster.stop()
        settings = {"primary_conninfo": f"host={self.cluster.home} user=postgres"}
        standby = self.enterContext(
            temporary_cluster(self.cluster.installation, settings, copy_of=self.cluster)
        )
        (standby.data / "standby.signal").touch()
        self.cluster.start()
        standby.start()
        self.db = self.connect()
        return standby

    def replicate(self, reader: Session, *statements: str) -> None:
        """Runs the statements, and waits until the reader's standby has replayed them."""
        # The commit at the end flushes the WAL that VACUUM leaves in memory.
        self.db.run(*statements, "CREATE TABLE marker (); DROP TABLE marker")
        position = self.db.value("SELECT pg_current_wal_flush_lsn()")
        replayed = f"SELECT WHERE pg_last_wal_replay_lsn() >= '{position}'"
        wait_until(lambda: reader.rows(replayed), "the standby has caught up")

    def stats(self, session: Session | None = None) -> dict[str, int]:
        sql = f"SELECT * FROM gpuagg_stats WHERE device = '{self.options.device}'"
        row = (session or self.db).record(sql)
        return {name: int(float(value or 0)) for name, value in row.items() if name != "device"}

    def offloaded_node(self, sql: str, session: Session | None = None) -> Node:
        """Runs a query under EXPLAIN ANALYZE, and fails unless the device under test did it."""
        nodes = gpuagg_nodes((session or self.db).explain(sql))
        self.assertTrue(nodes, f"not offloaded: {sql}")
        for node in nodes:
            self.assertEqual(node.get("Fallback"), None, sql)
            self.assertEqual(node["Device"], self.options.device, sql)
        return nodes[0]

    def assert_same_answer(
        self,
        sql: str,
        session: Session | None = None,
        *,
        mode: str = "require",
        ordered: bool = False,
        picked: Collection[int] = (),
        rounded: Collection[int] = (),
    ) -> None:
        """Compares a query's result under `mode` with PostgreSQL's. Leaves `mode` set."""
        want = query_in_mode(session or self.db, "off", sql)
        got = query_in_mode(session or self.db, mode, sql)
        if problem := difference(want, got, ordered, picked, rounded):
            self.fail(f"{problem}\nin: {sql}")

    def assert_offloads(self, sql: str, session: Session | None = None, **comparison: Any) -> Node:
        """Checks the answer, then returns the GpuAgg node of a second run."""
        self.assert_same_answer(sql, session, **comparison)
        return self.offloaded_node(sql, session)

    @contextlib.contextmanager
    def assert_sqlstate(self, sqlstate: str) -> Iterator[None]:
        with self.assertRaises(SqlError) as caught:
            yield
        self.assertEqual(caught.exception.sqlstate, sqlstate, caught.exception)
