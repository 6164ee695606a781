"""The life of gpuagg-service: starting, dying, and queries that are cancelled."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test.harness.answers import gpuagg_nodes, query_in_mode
from test.harness.case import ClusterTest, workers
from test.harness.cluster import suspend, wait_until
from test.harness.install import pg_major

QUERY = "SELECT k, count(*), sum(v) FROM t GROUP BY k ORDER BY k"

# Stops at row 3000 for as long as another session holds advisory lock 1.
GATED_QUERY = QUERY.replace("sum(v)", "sum(gate(v))")
GATE = """
    CREATE FUNCTION gate(v int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
    BEGIN
        IF v = 3000 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN v;
    END $$
"""


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class ServiceTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run("CREATE TABLE t AS SELECT i % 10 k, i v FROM generate_series(1, 5000) i", GATE)
        self.db.run("VACUUM ANALYZE t")
        self.db.set({"gpuagg.batch_rows": 500})
        self.want = self.db.rows(QUERY)
        self.other = self.connect()

    def service_pid(self, session=None):
        return int((session or self.other).value("SELECT service_pid FROM gpuagg_status()"))

    def kill_service(self):
        pid = self.service_pid()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: has_ended(pid), "the service has ended")
        return pid

    def while_feeding(self, mode, action):
        """Does something while a query is half-way through its rows, and returns its result."""
        self.db.set({"gpuagg.mode": "require"})
        self.offloaded_node(GATED_QUERY)
        self.other.run("SELECT pg_advisory_lock(1)")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(query_in_mode, self.db, mode, GATED_QUERY)
            try:
                waiting = "SELECT FROM pg_locks WHERE NOT granted"
                wait_until(lambda: running.done() or self.other.rows(waiting), "the query waits")
                action()
            finally:
                self.other.run("SELECT pg_advisory_unlock(1)")
            return running.result()


class ServiceDeath(ServiceTest):
    def test_killed_between_queries(self):
        self.assert_offloads(QUERY)
        killed = self.kill_service()
        self.assert_offloads(QUERY)
        self.assertNotEqual(self.service_pid(), killed)

    def test_killed_during_a_query_falls_back(self):
        for count in (0, 2):
            self.db.set(workers(count))
            self.assertEqual(self.while_feeding("force", self.kill_service).rows, self.want)
            self.assert_offloads(QUERY)

    def test_killed_during_a_required_query_is_an_error(self):
        with self.assert_sqlstate("0A000"):
            self.while_feeding("require", self.kill_service)
        self.assert_offloads(QUERY)

    def test_killed_while_a_cursor_is_open(self):
        self.db.set({"gpuagg.mode": "require"})
        self.db.run("BEGIN", "DECLARE c CURSOR FOR SELECT k, count(*), sum(v) FROM t GROUP BY k")
        first = self.db.rows("FETCH 2 c")
        self.kill_service()
        self.assertEqual(sorted(first + self.db.rows("FETCH ALL c")), self.want)


class ServiceLife(ServiceTest):
    def test_sessions_racing_to_start_it_share_one(self):
        self.kill_service()
        # More sessions than there are worker slots.
        sessions = [self.connect() for _ in range(24)]
        together = threading.Barrier(len(sessions))

        def start(session):
            together.wait()
            return self.service_pid(session)

        with ThreadPoolExecutor(len(sessions)) as pool:
            self.assertEqual(len(set(pool.map(start, sessions))), 1)

    def test_ends_with_its_cluster(self):
        for mode in ("fast", "immediate"):
            pid = self.service_pid(self.connect())
            self.cluster.stop(mode)
            try:
                wait_until(lambda pid=pid: has_ended(pid), f"a {mode} stop ends the service", 30)
            finally:
                self.cluster.start()
        self.assert_offloads(QUERY, self.connect())

    def test_does_not_block_drop_database(self):
        self.kill_service()
        self.db.run("CREATE DATABASE brief")
        with self.cluster.connect("brief") as brief:
            brief.run("CREATE EXTENSION IF NOT EXISTS gpuagg")
            pid = self.service_pid(brief)
        self.db.run("DROP DATABASE brief")
        self.assertEqual(self.service_pid(), pid)


class NoWorkerSlots(ClusterTest):
    server_settings = {"max_worker_processes": 0}

    def test_query_falls_back(self):
        self.db.run("CREATE TABLE t AS SELECT i % 10 k, i v FROM generate_series(1, 5000) i")
        self.assert_same_answer(QUERY, mode="force")
        self.assertTrue(all("Fallback" in node for node in gpuagg_nodes(self.db.explain(QUERY))))
        with self.assert_sqlstate("0A000"):
            query_in_mode(self.db, "require", QUERY)


class Cancel(ServiceTest):
    @contextlib.contextmanager
    def service_stopped(self):
        pid = self.service_pid()
        suspend(pid)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def test_cancel_while_feeding(self):
        def cancel():
            self.other.run(f"SELECT pg_cancel_backend({self.db.pid})")

        pid = self.service_pid()
        for count in (0, 2):
            self.db.set(workers(count))
            with self.assert_sqlstate("57014"):
                self.while_feeding("require", cancel)
            self.assert_offloads(QUERY)
        self.assertEqual(self.service_pid(), pid)

    def test_terminate_while_feeding(self):
        def terminate():
            self.other.run(f"SELECT pg_terminate_backend({self.db.pid}, 60000)")

        pid = self.service_pid()
        with self.assertRaisesRegex(Exception, "terminating connection"):
            self.while_feeding("require", terminate)
        self.assert_offloads(QUERY, self.other)
        self.assertEqual(self.service_pid(), pid)

    def test_waits_show_in_pg_stat_activity(self):
        self.assert_offloads(QUERY)
        event = "GpuaggService" if pg_major() >= 17 else "Extension"
        waiting = (
            f"SELECT FROM pg_stat_activity WHERE (pid, wait_event) = ({self.db.pid}, '{event}')"
        )
        with ThreadPoolExecutor(1) as pool:
            with self.service_stopped():
                running = pool.submit(self.db.rows, QUERY)
                wait_until(lambda: self.other.rows(waiting), "the backend shows its wait", 30)
            self.assertEqual(running.result(), self.want)

    def test_statement_timeout_while_the_service_does_not_answer(self):
        for residency in ("off", "on"):
            self.db.set({"gpuagg.residency": residency})
            self.assert_offloads(QUERY)
            with self.service_stopped(), self.assert_sqlstate("57014"):
                self.db.run(f"SET LOCAL statement_timeout = '200ms'; {QUERY}")
            self.assert_offloads(QUERY)
