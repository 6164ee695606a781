"""The base of the tests of resident columns."""

from test.harness.case import ClusterTest

ROWS = 6000
QUERY = "SELECT k, w, count(*), sum(v), sum(n) FROM t GROUP BY k, w"
SOURCE = "SELECT i % 5 k, i v, 'w' || i % 7 w, (i * 0.25)::numeric(12, 2) n FROM generate_series"


class ResidencyTest(ClusterTest):
    server_settings = {"gpuagg.range_blocks": 4}

    def create_table(self, kind="", name="t", rows=ROWS):
        self.db.run(
            f"CREATE {kind} TABLE {name} AS {SOURCE}(1, {rows}) i", f"VACUUM ANALYZE {name}"
        )

    def check(self, sql=QUERY, session=None):
        """Checks the run that fills the cache and one that reads it. Returns the latter's node."""
        node = self.assert_offloads(sql, session)
        self.assert_same_answer(sql, session)
        return node

    def assert_resident(self, sql=QUERY, session=None):
        node = self.check(sql, session)
        self.assertEqual(node["Streamed Rows"], 0)
        self.assertGreater(node["Resident Rows"], 0)

    def assert_mixed(self, sql=QUERY, session=None):
        node = self.check(sql, session)
        self.assertGreater(node["Streamed Rows"], 0)
        self.assertGreater(node["Resident Rows"], 0)

    def assert_streamed(self, sql=QUERY, session=None):
        """Checks that the cache was neither read nor filled."""
        before = self.stats()["loaded_rows"]
        node = self.check(sql, session)
        self.assertGreater(node["Streamed Rows"], 0)
        self.assertEqual((node["Resident Rows"], self.stats()["loaded_rows"]), (0, before))

    def resident_shares(self, table="t", session=None):
        rows = (session or self.db).rows(
            "SELECT attname, resident_share FROM gpuagg_resident "
            f"WHERE relation = '{table}'::regclass"
        )
        return {name: float(share) for name, share in rows}
