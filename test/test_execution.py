"""The node among other sessions and plans: snapshots, workers, costs and memory."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test.harness.answers import gpuagg_nodes, query_in_mode, workers_launched
from test.harness.case import ClusterTest, workers

QUERY = "SELECT k, count(*), sum(v) FROM t GROUP BY k ORDER BY k"


def create_table(session, rows):
    session.run(
        f"CREATE TABLE t AS SELECT i % 10 k, i v FROM generate_series(1, {rows}) i",
        "VACUUM ANALYZE t",
    )


class Snapshots(ClusterTest):
    def setUp(self):
        super().setUp()
        create_table(self.db, 5000)
        self.before = self.db.rows(QUERY)
        self.assert_offloads(QUERY)
        self.writer = self.connect()

    def write(self):
        self.writer.run(
            "UPDATE t SET v = -v WHERE v % 700 = 0",
            "DELETE FROM t WHERE v < 100 AND v > 0",
            "INSERT INTO t VALUES (11, 1)",
        )

    def assert_sees_the_old_rows(self, session):
        for count, residency in ((0, "on"), (2, "on"), (0, "off"), (2, "off")):
            session.set(workers(count) | {"gpuagg.residency": residency})
            self.assert_offloads(QUERY, session)
            self.assertEqual(session.rows(QUERY), self.before)

    def test_uncommitted_writes_are_seen_only_by_the_writer(self):
        self.writer.run("BEGIN")
        self.write()
        self.assert_offloads(QUERY, self.writer)
        self.assertNotEqual(self.writer.rows(QUERY), self.before)
        self.assert_sees_the_old_rows(self.db)

    def test_repeatable_read_outlasts_commit_and_vacuum(self):
        self.db.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
        self.write()
        self.writer.run("VACUUM t")
        self.assert_offloads(QUERY, self.writer)
        self.assert_sees_the_old_rows(self.db)

    def test_imported_snapshot(self):
        self.db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        snapshot = self.db.value("SELECT pg_export_snapshot()")
        self.write()
        self.writer.run("VACUUM t", "BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.writer.run(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        self.assert_sees_the_old_rows(self.writer)

    def test_cursor_keeps_the_snapshot_of_its_declaration(self):
        self.db.run("BEGIN", f"DECLARE c CURSOR FOR {QUERY}", "DELETE FROM t WHERE v > 4900")
        self.write()
        self.assertEqual(self.db.rows("FETCH ALL c"), self.before)

    def test_statement_does_not_see_its_own_writes(self):
        self.assertEqual(self.db.rows(f"WITH gone AS (DELETE FROM t) {QUERY}"), self.before)


class Planning(ClusterTest):
    def test_auto_leaves_a_small_table_alone(self):
        create_table(self.db, 1000)
        self.assertEqual(gpuagg_nodes(self.db.explain(QUERY)), [])
        self.offloaded_node(QUERY.replace("sum(", "gpu_sum("))

    def test_auto_takes_a_large_table(self):
        create_table(self.db, 1_000_000)
        self.assert_offloads(QUERY, mode="auto")

    def test_explain_alone_runs_nothing(self):
        create_table(self.db, 1000)
        before = self.stats()
        self.db.set({"gpuagg.mode": "require"})
        self.assertEqual(len(gpuagg_nodes(self.db.explain(QUERY, "VERBOSE"))), 1)
        self.assertEqual(self.stats(), before)

    def test_database_without_the_extension_is_left_alone(self):
        self.db.run("CREATE DATABASE plain TEMPLATE template0")
        plain = self.connect(database="plain")
        create_table(plain, 1000)
        plain.set({"gpuagg.mode": "require"})
        self.assertEqual(gpuagg_nodes(plain.explain(QUERY)), [])


class Workers(ClusterTest):
    server_settings = {"gpuagg.residency": "off"}

    def test_late_worker_does_not_hide_a_data_error(self):
        self.db.run("CREATE TABLE d AS SELECT i, 0 zero FROM generate_series(1, 5000) i")
        self.db.set(workers(4) | {"gpuagg.mode": "require", "gpuagg.batch_rows": 16})
        for _ in range(30):
            with self.assert_sqlstate("22012"):
                self.db.run("SELECT sum(i / zero) FROM d")

    def test_workers_feed_one_table(self):
        create_table(self.db, 100_000)
        for leader in ("on", "off"):
            self.db.set(workers(3) | {"parallel_leader_participation": leader})
            node = self.assert_offloads(QUERY)
            self.assertEqual((workers_launched(node), node["Streamed Rows"]), (3, 100_000))

    def test_planned_workers_that_do_not_start(self):
        create_table(self.db, 20_000)
        self.db.set(workers(3) | {"max_parallel_workers": 0})
        node = self.assert_offloads(QUERY)
        self.assertEqual((workers_launched(node), node["Streamed Rows"]), (0, 20_000))

    def test_rescan_with_workers(self):
        create_table(self.db, 20_000)
        self.db.set(workers(2) | {"enable_material": "off", "enable_memoize": "off"})
        self.assert_offloads(
            f"SELECT * FROM generate_series(1, 3) n LEFT JOIN ({QUERY}) q ON k < n"
        )

    def test_error_in_a_worker(self):
        create_table(self.db, 20_000)
        self.db.set(workers(2) | {"parallel_leader_participation": "off"})
        with self.assert_sqlstate("2201F"):
            query_in_mode(self.db, "require", "SELECT k, sum(sqrt(19000 - v)) FROM t GROUP BY k")
        self.assert_offloads(QUERY)

    def test_sessions_at_once(self):
        create_table(self.db, 20_000)

        def client(number):
            sql = QUERY.replace("sum(v)", f"sum(v + {number})")
            session = self.connect()
            session.set({"gpuagg.residency": ["off", "on"][number % 2], "gpuagg.batch_rows": 3000})
            for _ in range(5):
                self.assert_offloads(sql, session)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(client, range(6)))


class BackendMemory(ClusterTest):
    # The backend's peak counts the shared buffers that it touches, so there are few of them.
    server_settings = {"shared_buffers": "2MB", "max_parallel_workers_per_gather": 0}

    def peak_megabytes(self, table, residency):
        session = self.connect()
        session.set({"gpuagg.mode": "require", "gpuagg.residency": residency})
        session.set({"gpuagg.batch_rows": 2000, "gpuagg.range_blocks": 32})
        self.offloaded_node(
            f"SELECT k, sum(n), max(length(k || n)) FROM {table} GROUP BY k", session
        )
        self.offloaded_node(f"SELECT k, sum(n) FROM {table} GROUP BY k", session)
        status = Path(f"/proc/{session.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024

    def test_does_not_grow_with_the_table(self):
        if self.cluster.installation.sanitizer_variables:
            self.skipTest("AddressSanitizer holds on to freed memory")
        self.db.run(
            """CREATE TABLE small AS SELECT md5((i % 9)::text) k, i * 0.25 n
                FROM generate_series(1, 300000) i""",
            "CREATE TABLE large AS SELECT small.* FROM small, generate_series(1, 4)",
            "VACUUM ANALYZE small, large",
        )
        for residency in ("off", "on"):
            small, large = (self.peak_megabytes(table, residency) for table in ("small", "large"))
            self.assertLess(large - small, 6, f"residency {residency}: {small} MB, then {large} MB")

    def test_descriptors_and_mappings_are_released(self):
        create_table(self.db, 1000)
        process = Path(f"/proc/{self.db.pid}")

        def held_after(repeats):
            for _ in range(repeats):
                self.assert_offloads(QUERY)
                with self.assert_sqlstate("22012"):
                    self.db.run("SELECT sum(v / k) FROM t")
            maps = (process / "maps").read_text()
            return len(list((process / "fd").iterdir())), maps.count("memfd:")

        self.assertEqual(held_after(3), held_after(30))
