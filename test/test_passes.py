"""Groups that do not fit gpuagg.memory_limit, and so are made one share of the keys at a time."""

from test.directed import has_child_plan
from test.harness.answers import gpuagg_nodes, workers_launched
from test.harness.case import ClusterTest, workers
from test.harness.cluster import wait_until

ROWS = 100_000
AGGREGATES = "count(*), sum(v), min(v), max(v), sum(i), min(i), max(i)"


def digest(sql):
    """One row that stands for them all. A window is never offloaded."""
    return f"SELECT count(*) OVER (), sum(hashtext(q::text)) OVER () FROM ({sql}) q LIMIT 1"


class Passes(ClusterTest):
    server_settings = {"gpuagg.memory_limit": "4MB"}

    def setUp(self):
        super().setUp()
        self.db.run(
            f"""CREATE TABLE t AS SELECT i, k, i % 5 g, hashint4(i) v, md5(k::text) s,
                round(k * 0.25, 2 + i / 30000) n, md5(k::text)::uuid u
                FROM generate_series(1, {ROWS}) i,
                nullif((i % {ROWS // 2} - 99) * 10000019::int8, 10000019) k""",
            "CREATE TABLE d AS SELECT i g, 'd' || i label FROM generate_series(0, 3) i",
            "VACUUM ANALYZE t, d",
        )
        self.db.set({"gpuagg.batch_rows": 1000, "work_mem": "256kB"})

    def assert_passes(self, sql):
        node = self.assert_offloads(digest(sql))
        self.assertGreater(node["Passes"], 1, sql)
        return node

    def fallen_back(self, sql):
        self.db.set({"gpuagg.mode": "force"})
        node = gpuagg_nodes(self.db.explain(sql))[0]
        self.assertIn("memory", node["Fallback"], sql)
        return node

    def test_each_kind_of_key(self):
        """Each key comes twice, with numerics at two scales and floats as 0 and -0."""
        for key in ("k", "s", "n", "u", "n * -1e20", "k::float8 * (1 - i / 50001 * 2)"):
            with self.subTest(key):
                self.assert_passes(f"SELECT {AGGREGATES} FROM t GROUP BY {key}")

    def test_texts_have_other_codes_in_each_pass(self):
        self.db.set(workers(2))
        sql = f"SELECT k + 1, chr(65 + g), {AGGREGATES} FROM t GROUP BY 1, 2"
        self.assertGreater(workers_launched(self.assert_passes(sql)), 0)
        self.assert_passes(
            f"SELECT k, label, {AGGREGATES} FROM t LEFT JOIN d USING (g) WHERE v > 0 GROUP BY 1, 2"
        )

    def test_partitions(self):
        self.db.run(
            "CREATE TABLE p (LIKE t) PARTITION BY RANGE (i)",
            "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (30000)",
            "CREATE TABLE p2 PARTITION OF p DEFAULT",
            "INSERT INTO p TABLE t",
            "ANALYZE p",
        )
        self.assert_passes("SELECT s, sum(v) FROM p WHERE i NOT BETWEEN 2000 AND 5000 GROUP BY s")

    def test_distinct_and_ordered_aggregates(self):
        self.assert_passes("SELECT DISTINCT s, g FROM t")
        self.assert_passes("SELECT k % 50, count(DISTINCT u), sum(DISTINCT v) FROM t GROUP BY 1")
        self.assert_passes("SELECT k, gpu_median(v), min(s) FROM t GROUP BY 1")

    def test_grouping_sets(self):
        self.assert_passes(
            "SELECT g, k, sum(n), count(DISTINCT i % 3) FROM t GROUP BY ROLLUP (g, k)"
        )

    def test_top_n_and_having(self):
        node = self.assert_passes(
            f"""SELECT k, {AGGREGATES} FROM t GROUP BY k HAVING min(v) > 0
                ORDER BY sum(v) DESC LIMIT 5 OFFSET 2"""
        )
        self.assertEqual((node["Groups"], node["Returned Groups"]), (ROWS // 2, 7 * node["Passes"]))

    def test_rescans_and_early_ends(self):
        self.assert_passes(
            f"""SELECT o, q.* FROM unnest('{{9, 100000, 20, 90000}}'::int[]) o,
                LATERAL (SELECT k, {AGGREGATES} FROM t WHERE i <= o GROUP BY k) q"""
        )
        self.assert_passes("SELECT count(*) FROM t GROUP BY s LIMIT 3")
        self.evict("t")
        wait_until(lambda: self.memory_used() == 0, "all memory is given back")

    def test_failure_in_a_late_pass_returns_no_row_twice(self):
        passes = set()
        for k in range(3):
            wide = f"CASE i WHEN {ROWS - k} THEN 1e30 ELSE 1 END * 1e10"
            sql = f"SELECT k, {AGGREGATES}, sum({wide}) FROM t GROUP BY k"
            self.assert_same_answer(digest(sql), mode="force")
            node = gpuagg_nodes(self.db.explain(sql))[0]
            self.assertIn("wide", node["Fallback"])
            passes.add(node["Passes"])
        self.assertGreater(max(passes), 0)

    def test_child_plans(self):
        sql = f"SELECT k, {AGGREGATES} FROM {{}} GROUP BY k"
        self.assertTrue(has_child_plan(self.assert_passes(sql.format("t WHERE t::text > ''"))))
        self.assert_passes(f"WITH c AS MATERIALIZED (TABLE t) {sql.format('c')}")
        for rows in ("t TABLESAMPLE bernoulli (90)", "(TABLE t LIMIT 90000) q"):
            self.assertEqual(self.fallen_back(sql.format(rows))["Abandoned Passes"], 0, rows)

    def test_gives_up_when_passes_cannot_help(self):
        self.db.set({"enable_nestloop": "off"})
        for sql, most in (
            ("SELECT count(DISTINCT s) FROM t", 0),
            ("SELECT a.k, max(b.u::text) FROM t a JOIN t b USING (s) GROUP BY 1", 0),
            ("SELECT k + 1, count(DISTINCT s) FROM t GROUP BY 1", 7),
            ("SELECT i < 0, count(DISTINCT u), count(DISTINCT v) FROM t GROUP BY 1", 24),
        ):
            self.assert_same_answer(digest(sql), mode="force")
            node = self.fallen_back(sql)
            self.assertLessEqual(node["Passes"] + node["Abandoned Passes"], most, sql)
