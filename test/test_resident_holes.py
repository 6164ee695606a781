"""Cases in which the visibility map and its LSN alone would let a stale column through."""

import os
import shutil
import signal

from test.harness.case import workers
from test.harness.cluster import wait_until
from test.harness.install import check, pg_major, run
from test.harness.session import SqlError
from test.residency import QUERY, ROWS, ResidencyTest


class CopyFreeze:
    def test_second_copy_freeze_appends_to_a_visible_page(self):
        sql = "SELECT count(*), sum(v) FROM t"
        for start in ("CREATE TABLE t (v int)", "TRUNCATE t"):
            self.db.run("BEGIN", start)
            for count, values in ((0, "1 1000"), (0, "5 9"), (2, "100 110")):
                self.db.run(f"COPY t FROM PROGRAM 'seq {values}' (FREEZE)")
                self.db.set(workers(count))
                self.assert_streamed(sql)
            self.db.run("COMMIT")
            self.assert_resident(sql)


class Holes(CopyFreeze, ResidencyTest):
    def test_tables_without_wal_have_no_lsn(self):
        for kind in ("UNLOGGED", "TEMPORARY"):
            self.create_table(kind)
            self.assert_streamed()
            self.db.run("UPDATE t SET v = 9", "VACUUM t")
            self.assert_streamed()
            self.db.run("DROP TABLE t")

    def test_column_added_again_with_another_default(self):
        self.create_table()
        sql = "SELECT k, sum(added) FROM t GROUP BY k"
        for default in ("1", "-2", "NULL"):
            self.db.run("BEGIN", f"ALTER TABLE t ADD added int DEFAULT {default}")
            self.assert_resident(sql)
            self.db.run("ROLLBACK")

    def test_type_changed_without_a_rewrite(self):
        changes = [
            ("int4", "-2", "oid", "c::int8"),
            ("numeric(5, 2)", "1.5", "numeric", "c"),
            ("timestamp", "'2020-01-01'", "timestamptz", "c"),
            ("varchar", "'a' || repeat(' ', i % 2)", "bpchar", "c::text"),
            ("text", "chr(65 + i % 2 * 32)", 'text COLLATE "und-x-icu"', "c < 'B'"),
        ]
        for old, value, new, shown in changes:
            with self.subTest(old=old, new=new):
                self.db.run(
                    "DROP TABLE IF EXISTS t",
                    f"CREATE TABLE t AS SELECT ({value})::{old} c FROM generate_series(1, 900) i",
                    "VACUUM t",
                )
                self.assert_resident("SELECT c, count(*) FROM t GROUP BY c")
                file = self.db.value("SELECT pg_relation_filenode('t')")
                self.db.run(f"ALTER TABLE t ALTER c TYPE {new}")
                self.assertEqual(self.db.value("SELECT pg_relation_filenode('t')"), file)
                self.check(f"SELECT {shown}, count(*) FROM t GROUP BY 1")
                self.assert_same_answer("SELECT count(*) FROM t GROUP BY c", mode="force")

    def test_virtual_column_with_a_new_expression(self):
        if pg_major() < 18:
            self.skipTest("virtual columns came with PostgreSQL 18")
        self.create_table()
        sql = "SELECT k, sum(g) FROM t GROUP BY k"
        self.db.run("ALTER TABLE t ADD g int GENERATED ALWAYS AS (v * 2) VIRTUAL")
        self.assert_resident(sql)
        self.db.run("ALTER TABLE t ALTER g SET EXPRESSION AS (v * 3)")
        self.check(sql)

    def test_serializable_detects_write_skew(self):
        self.create_table()
        self.assert_resident()
        sessions = [self.connect(), self.connect()]
        for session in sessions:
            session.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
            session.set({"gpuagg.mode": "require"})
            self.assertEqual(self.offloaded_node(QUERY, session)["Resident Rows"], 0)
        with self.assert_sqlstate("40001"):
            for session in sessions:
                session.run("INSERT INTO t VALUES (1, 1)")
            for session in sessions:
                session.run("COMMIT")

    def test_catalogs_change_in_place(self):
        self.create_table()
        sql = "SELECT relhasindex, sum(relpages) FROM pg_class GROUP BY 1"
        self.db.run("INSERT INTO t TABLE t", "VACUUM pg_class")
        self.assert_streamed(sql)
        self.db.run("VACUUM t")
        self.assert_streamed(sql)

    def test_checking_one_column_does_not_vouch_for_another(self):
        self.create_table()
        self.assert_resident()
        self.db.run("UPDATE t SET v = -v, n = -n WHERE v % 300 = 0", "VACUUM t")
        for sql in ("SELECT sum(v) FROM t", "SELECT sum(n) FROM t", QUERY):
            self.assert_resident(sql)

    def test_checking_some_blocks_does_not_vouch_for_the_rest(self):
        self.create_table()
        self.assert_resident()
        self.db.run("DELETE FROM t WHERE v = 10")
        self.db.run("DELETE FROM t WHERE v = 5000", "VACUUM t", "DELETE FROM t WHERE v = 11")
        self.assert_mixed()
        self.db.run("VACUUM t")
        self.assert_resident()

    def test_row_lock_does_not_reload_the_table(self):
        self.create_table()
        self.db.run("VACUUM FREEZE t")
        self.assert_resident()
        before = self.stats()["loaded_rows"]
        self.db.run("SELECT FROM t WHERE v = 10 FOR KEY SHARE")
        self.assertGreater(self.check()["Resident Rows"], ROWS * 0.9)
        self.assertLess(self.stats()["loaded_rows"] - before, ROWS / 2)


class HolesWithMinimalWal(CopyFreeze, ResidencyTest):
    server_settings = ResidencyTest.server_settings | {"wal_level": "minimal", "max_wal_senders": 0}


class HolesWithOldSnapshots(ResidencyTest):
    server_settings = {"old_snapshot_threshold": "60min"} if pg_major() < 17 else {}

    def test_old_snapshot_threshold_streams(self):
        if pg_major() >= 17:
            self.skipTest("old_snapshot_threshold left with PostgreSQL 17")
        self.create_table()
        self.assert_streamed()


class HolesAcrossRestarts(ResidencyTest):
    def test_restored_data_directory_repeats_lsns(self):
        self.create_table()
        self.cluster.stop()
        backup = self.cluster.home / "backup"
        check(run(["cp", "-a", self.cluster.data, backup]))
        for value in (111, 222):
            shutil.rmtree(self.cluster.data)
            check(run(["cp", "-a", backup, self.cluster.data]))
            self.cluster.start()
            self.db = self.connect()
            self.db.run(f"UPDATE t SET v = {value} WHERE k = 1", "VACUUM t")
            self.assert_resident()
            self.cluster.stop("immediate")
        self.cluster.start()

    def test_crash_restart_forgets_the_cache(self):
        def ready():
            try:
                self.db = self.connect()
            except SqlError:
                return False
            return True

        self.create_table()
        self.assert_resident()
        os.kill(self.db.pid, signal.SIGKILL)
        wait_until(lambda: "reinitializing" in self.cluster.log_text(), "the cluster restarts")
        wait_until(ready, "the cluster accepts connections")
        self.log_start = len(self.cluster.log_text())
        self.assertEqual(self.resident_shares(), {})
        self.assert_resident()

    def test_map_bit_set_on_a_page_that_is_not_all_visible(self):
        self.create_table()
        self.db.run("CHECKPOINT")
        path = self.cluster.data / f"{self.db.value('SELECT pg_relation_filepath($$t$$)')}_vm"
        all_visible = path.read_bytes()
        self.db.run("DELETE FROM t WHERE v % 1000 = 0")
        self.cluster.stop()
        path.write_bytes(all_visible)
        self.cluster.start()
        self.db = self.connect()
        self.assert_mixed()


class HolesInFunctions(ResidencyTest):
    def test_copy_freeze_read_inside_a_worker(self):
        setting = self.db.value(
            "SELECT name FROM pg_settings WHERE name ~ '^(force|debug)_parallel'"
        )
        self.db.set({"gpuagg.mode": "force"})
        self.db.run(
            "BEGIN",
            "CREATE TABLE t (x int)",
            """CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql STABLE PARALLEL SAFE
                AS 'BEGIN RETURN (SELECT sum(x) FROM t); END'""",
            "COPY t FROM PROGRAM 'echo 1' (FREEZE)",
            f"SET LOCAL {setting} = on",
            "SELECT total()",
            f"SET LOCAL {setting} = off",
            "COPY t FROM PROGRAM 'echo 100' (FREEZE)",
            "COMMIT",
        )
        self.assert_resident("SELECT sum(x) FROM t")

    def test_prewarm_leaves_a_policy_function_alone(self):
        self.create_table()
        self.db.run(
            """CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql STABLE SECURITY DEFINER
                AS 'BEGIN RETURN (SELECT count(*) FROM t); END'""",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY some_rows ON t USING (v <= total())",
            "SET ROLE pg_read_all_data",
        )
        with self.assert_sqlstate("55000"):
            self.db.run("SELECT gpuagg_prewarm('t')")
        self.assertEqual(self.db.value("SELECT total()"), str(ROWS))


class Checks(ResidencyTest):
    """The two ways of finding the blocks that changed under a visibility map page."""

    server_settings = {"gpuagg.range_blocks": 64, "max_parallel_workers_per_gather": 0}

    def node_after_change(self, *before):
        self.create_table(rows=100_000)
        self.db.run("VACUUM FREEZE t")
        self.assert_resident()
        self.db.run(*before, "UPDATE t SET v = -v WHERE ctid IN ('(3,1)', '(200,7)')", "VACUUM t")
        node = self.offloaded_node(QUERY)
        self.assertTrue(0 < node["Streamed Rows"] < 10_000, node)
        self.assert_same_answer(QUERY)
        return node

    def test_short_wal_is_read(self):
        node = self.node_after_change()
        self.assertEqual((node["Checked WAL Bytes"] > 0, node["Checked Blocks"]), (True, 0))

    def test_blocks_are_read_after_much_wal(self):
        node = self.node_after_change("CREATE TABLE noise AS TABLE t")
        self.assertEqual((node["Checked WAL Bytes"], node["Checked Blocks"] > 0), (0, True))
