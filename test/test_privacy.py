"""What a user can learn of data that they may not read, and who may use the service."""

import os
import socket

from test.harness.case import ClusterTest

SECRET = "hunter2"
LISTED = "SELECT relation::text, attname FROM gpuagg_resident ORDER BY 1, 2"
TOTALS = "SELECT k, count(*), sum(n), min(word), count(DISTINCT upper(word)) FROM {} GROUP BY 1"


class Privacy(ClusterTest):
    """The rows with k = 0 are the hidden ones, and the owner has made everything resident."""

    def setUp(self):
        super().setUp()
        self.db.run(
            f"""CREATE TABLE t AS SELECT i % 3 k, CASE i % 3 WHEN 0 THEN 1e70 ELSE i END n,
                CASE i % 3 WHEN 0 THEN '{SECRET}' ELSE (i % 50)::text END word
                FROM generate_series(1, 3000) i""",
            "CREATE INDEX i ON t USING gpuagg (word)",
            "VACUUM ANALYZE t",
            "SELECT gpuagg_prewarm('t'), gpuagg_prewarm('i')",
            "DROP ROLE IF EXISTS guest; CREATE ROLE guest LOGIN",
            "GRANT USAGE ON SCHEMA scratch TO guest",
        )
        self.guest = self.enterContext(self.cluster.connect(user="guest"))
        self.guest.run("SET search_path = scratch, public; SET gpuagg.mode = require")

    def hide_rows(self):
        self.db.run(
            "GRANT SELECT ON t TO guest",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY p ON t USING (k <> 0)",
        )

    def assert_refused(self, sqlstate, *statements):
        for sql in statements:
            with self.subTest(sql), self.assert_sqlstate(sqlstate):
                self.guest.run(sql)

    def test_residency_is_listed_only_for_what_may_be_read_whole(self):
        everything = [("i", "word"), ("t", "k"), ("t", "n"), ("t", "word")]
        self.assertEqual(self.db.rows(LISTED), everything)
        self.assertEqual(self.guest.rows(LISTED), [])
        self.db.run("GRANT SELECT (k) ON t TO guest", "SELECT gpuagg_prewarm('t')")
        self.assertEqual(self.guest.rows(LISTED), [("t", "k")])
        self.db.run("GRANT SELECT ON t TO guest", "SELECT gpuagg_prewarm('t')")
        self.assertEqual(self.guest.rows(LISTED), everything)
        self.hide_rows()
        self.db.run("SELECT gpuagg_prewarm('t')")
        self.assertEqual((self.db.rows(LISTED), self.guest.rows(LISTED)), (everything, []))

    def test_another_database_is_not_listed(self):
        self.db.run("CREATE DATABASE elsewhere")
        other = self.connect(database="elsewhere")
        other.run("CREATE EXTENSION gpuagg")
        self.assertEqual(other.rows(LISTED), [])

    def test_sizes_and_row_counts_need_pg_read_all_stats(self):
        """The bytes that a column takes tell the range of its values, or how many texts it has."""
        figures = """
            SELECT num_nonnulls(memory_used, cache_used, streamed_rows, resident_rows, loaded_rows,
                evictions, postings, search_load_ms, search_count_ms, search_merge_ms)
            FROM gpuagg_status() JOIN gpuagg_stats USING (device)
        """
        self.assertEqual(self.guest.value(figures), "0")
        self.db.run("GRANT pg_read_all_stats TO guest")
        self.assertEqual(self.guest.value(figures), "10")

    def test_functions_and_settings_check_privileges(self):
        self.db.run("GRANT SELECT (k) ON t TO guest")
        self.guest.run("SELECT gpuagg_prewarm('t', '{k}')")
        self.assert_refused(
            "42501",
            "SELECT gpuagg_prewarm('t')",
            "SELECT gpuagg_prewarm('t', '{word}')",
            "SELECT gpuagg_prewarm('i')",
            "SELECT gpuagg_evict('t')",
            "SELECT gpuagg_evict('i')",
            "SELECT gpuagg_topk('i', '{a}', 1)",
            "SELECT k FROM t ORDER BY word <~> 'a' LIMIT 1",
            "SELECT DISTINCT word FROM t",
            "SELECT count(*) FROM t a JOIN t b ON a.k = b.n",
            "SELECT k FROM t GROUP BY k ORDER BY max(n) LIMIT 1",
            "SET gpuagg.fault = 'exit'",
            "SET gpuagg.range_blocks = 1",
        )
        self.assert_refused("55P02", "SET gpuagg.memory_limit = 0", "SET gpuagg.gpu = 1")
        self.hide_rows()
        self.assert_refused("55000", "SELECT gpuagg_prewarm('t')", "SELECT gpuagg_prewarm('i')")

    def test_revoking_holds_for_a_prepared_statement(self):
        self.db.run("GRANT SELECT ON t TO guest")
        self.guest.run("PREPARE words AS SELECT DISTINCT word FROM t")
        self.assertIn((SECRET,), self.guest.rows("EXECUTE words"))
        self.hide_rows()
        self.assertNotIn((SECRET,), self.guest.rows("EXECUTE words"))
        self.db.run("REVOKE SELECT ON t FROM guest")
        self.assert_refused("42501", "EXECUTE words")

    def observations(self, source):
        """All that gpuagg shows the guest: rows, errors, and its node's figures."""
        seen = []
        for sql in [
            TOTALS.format(source),
            f"SELECT sum(word::int), sum(6 / k) FROM {source}",
            f"SELECT count(*) FROM {source} WHERE word = '{SECRET}' OR n > 1e9",
            f"SELECT count(*) FROM {source} a JOIN {source} b ON a.word = b.word WHERE a.n < 9",
        ]:
            node = self.assert_offloads(sql, self.guest)
            figures = {n: v for n, v in node.items() if n.endswith(("Groups", "ed Rows", "Values"))}
            seen.append((sorted(self.guest.rows(sql)), node["Resident Rows"], figures))
        return seen

    def assert_hidden_rows_change_nothing(self, source):
        seen = self.observations(source)
        self.db.run("DELETE FROM t WHERE k = 0", "VACUUM t", "SELECT gpuagg_prewarm('t')")
        self.assertEqual(self.observations(source), seen)

    def test_row_security(self):
        self.hide_rows()
        found = self.guest.rows(f"SELECT distance FROM gpuagg_topk('i', '{{{SECRET}}}', 3)")
        self.assertEqual(found, [("1",)] * 3)
        self.assert_hidden_rows_change_nothing("t")

    def test_security_barrier(self):
        self.db.run(
            "CREATE VIEW shown WITH (security_barrier) AS SELECT * FROM t WHERE k <> 0",
            "GRANT SELECT ON shown TO guest",
        )
        self.assert_hidden_rows_change_nothing("shown")

    def test_socket_serves_only_the_servers_account(self):
        """Only root gets past the data directory's permissions."""
        if os.geteuid() != 0:
            self.skipTest("it needs a second account")
        path = self.cluster.data / "pg_stat_tmp" / "gpuagg.sock"
        self.assertEqual(path.stat().st_mode & 0o077, 0)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.connect(str(path))
            reply, descriptors, _, _ = socket.recv_fds(stranger, 4096, 1)
        self.assertIn(b"only serves the cluster's own account", reply)
        self.assertEqual(descriptors, [])
