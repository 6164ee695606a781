"""The life of gpuagg-service: starting, dying, and queries that are cancelled."""

import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test.harness.answers import query_in_mode
from test.harness.case import ClusterTest, workers
from test.harness.cluster import wait_until
from test.harness.install import pg_major
from test.harness.process import has_ended, kill, socket_count, suspend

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


class ServiceTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run("CREATE TABLE t AS SELECT i % 10 k, i v FROM generate_series(1, 5000) i", GATE)
        self.db.run("VACUUM ANALYZE t")
        self.db.set({"gpuagg.batch_rows": 500})
        self.want = self.db.rows(QUERY)
        self.other = self.connect()

    def service_pid(self, session=None):
        return super().service_pid(session or self.other)

    def kill_service(self):
        kill(pid := self.service_pid())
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
        for mode, hung in itertools.product(("fast", "immediate"), (False, True)):
            pid = self.service_pid(self.connect())
            supervisor = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            if hung:
                suspend(pid)
            self.cluster.stop(mode)
            try:
                wait_until(lambda pid=pid: has_ended(pid), f"a {mode} stop ends the service", 30)
                self.assertTrue(has_ended(supervisor))
            finally:
                if not has_ended(pid):
                    kill(pid)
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
            self.evict("t")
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

    def test_short_queries_pass_one_that_is_half_way(self):
        def overtake():
            self.assertGreater(int(self.other.value("SELECT memory_used FROM gpuagg_status()")), 0)
            self.assert_offloads(QUERY, self.other)

        self.assertEqual(self.while_feeding("require", overtake).rows, self.want)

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


class Abandoning(ClusterTest):
    """The device is given hours of work, so it is free in time only if it stops."""

    ENDLESS = """SELECT a.v % 10, sum(a.v * b.v + c.v) FROM t a JOIN t b ON a.k = b.k
        JOIN t c ON b.k = c.k GROUP BY 1"""

    def setUp(self):
        super().setUp()
        self.db.run("CREATE TABLE t AS SELECT i % 2 k, i::int8 v FROM generate_series(1, 200000) i")
        self.db.run("VACUUM ANALYZE t")
        self.service = self.service_pid()
        self.sockets = socket_count(self.service)
        self.victim = self.connect()
        self.victim.set({"gpuagg.mode": "require"})

    def tearDown(self):
        self.victim.close()
        self.evict("t")
        wait_until(lambda: socket_count(self.service) <= self.sockets, "its socket is closed", 30)
        self.assertEqual(self.service_pid(), self.service)
        super().tearDown()

    def interrupt(self, function):
        def is_busy():
            status = self.db.record("SELECT * FROM gpuagg_status()")
            return int(status["memory_used"]) > int(status["cache_used"]) > 0

        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.victim.rows, self.ENDLESS)
            try:
                wait_until(lambda: running.done() or is_busy(), "the device is at work", 30)
                self.assert_offloads("SELECT k, count(*) FROM t GROUP BY 1")
            finally:
                self.db.run(f"SELECT {function}({self.victim.pid})")
            running.result()

    def test_cancel(self):
        for count in (0, 2):
            self.victim.set(workers(count))
            with self.assert_sqlstate("57014"):
                self.interrupt("pg_cancel_backend")
            self.evict("t")

    def test_statement_timeout(self):
        with self.assert_sqlstate("57014"):
            self.victim.run(f"SET LOCAL statement_timeout = '300ms'; {self.ENDLESS}")
        self.evict("t")

    def test_backend_that_is_terminated(self):
        with self.assertRaisesRegex(Exception, "terminating connection"):
            self.interrupt("pg_terminate_backend")

    def test_client_that_leaves_a_cursor_open(self):
        wide = "SELECT v, sum(v), min(v), stddev(v), sum(v * 1e20) FROM t GROUP BY 1"
        self.victim.run("BEGIN", f"DECLARE c CURSOR FOR {wide}", "FETCH c")
        self.db.run("SELECT gpuagg_evict('t')")
        self.assertGreater(self.memory_used(), 0)
