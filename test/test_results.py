"""What the device does with many groups: it sorts them, or finishes only the first few."""

from test.harness.answers import gpuagg_nodes
from test.harness.case import ClusterTest

ROWS = 34_000


def in_order(sql):
    """One row that stands for them all and for their order. A window is never offloaded."""
    numbered = f"SELECT row_number() OVER () n, hashtext(q::text) h FROM ({sql}) q"
    return f"SELECT sum(n * h) OVER () FROM ({numbered}) numbered LIMIT 1"


class Results(ClusterTest):
    @classmethod
    def setUpClass(cls):
        with cls.cluster.connect() as session:
            session.run(
                f"""CREATE TABLE t AS SELECT i, hashint4(i) * 1000003::int8 k, nullif(i % 9, 4) g,
                    (ARRAY[NULL, 'NaN', '-Infinity', 0, sin(i), i]::float8[])[i % 6 + 1] f,
                    date '2000-01-01' + i % 999 d, i % 100 * 0.25 n, 'w' || i % 50 w
                    FROM generate_series(1, {ROWS}) i""",
                "VACUUM ANALYZE t",
            )

    def assert_sorted_by_device(self, sql):
        self.assertIn("Output Order", self.assert_offloads(in_order(sql)), sql)
        self.assertNotIn("Sort Key", str(self.db.explain(sql, "COSTS")))

    def test_groups_come_in_order(self):
        for sql in (
            "SELECT k, sum(n), min(w) FROM t GROUP BY 1 ORDER BY 1 DESC",
            "SELECT g, i FROM t GROUP BY 1, 2 ORDER BY 1 NULLS FIRST, max(d) DESC, 2",
            "SELECT i, max(f) FROM t GROUP BY 1 HAVING min(k) > 0 OR i > 9 ORDER BY 2 DESC, 1",
            "SELECT i FROM t GROUP BY 1 HAVING min(w) ~ '7|1' ORDER BY sum(g) DESC NULLS LAST, 1",
            "SELECT DISTINCT d, k FROM t ORDER BY 1, 2",
        ):
            with self.subTest(sql):
                self.assert_sorted_by_device(sql)

    def test_other_orders_are_left_to_postgresql(self):
        for order in ("g, avg(n), 1", "min(w), 1", "i % 5, 1", "rank() OVER (ORDER BY i DESC)"):
            sql = f"SELECT i, g FROM t GROUP BY 1, 2 ORDER BY {order}"
            self.assertNotIn("Output Order", self.assert_offloads(in_order(sql)))

    def test_fallback_keeps_the_order(self):
        self.db.set({"gpuagg.fault": "no_memory"})
        for rows in ("t", "(TABLE t OFFSET 0) t"):
            sql = f"SELECT k, sum(g) FROM {rows} GROUP BY 1 ORDER BY 2, 1 DESC"
            self.assert_same_answer(in_order(sql), mode="force")
            (node,) = gpuagg_nodes(self.db.explain(in_order(sql)))
            self.assertLessEqual({"Output Order", "Fallback"}, set(node))

    def test_passes_keep_the_order(self):
        self.reconfigure("gpuagg.memory_limit", "3MB")
        self.db.set({"gpuagg.batch_rows": 1000, "work_mem": "256kB"})
        sql = "SELECT k, max(f), sum(i), min(i), max(i) FROM t GROUP BY 1 ORDER BY 2 DESC, 1"
        self.assert_sorted_by_device(sql)
        self.assertGreater(self.offloaded_node(sql)["Passes"], 1)

    def test_only_the_first_groups_are_finished(self):
        for rest in (
            "GROUP BY i, w ORDER BY 2 DESC, 1 LIMIT 10",
            "GROUP BY i, w, k HAVING min(g) > 6 ORDER BY max(d) - min(g), 1 LIMIT 5 OFFSET 20",
            "GROUP BY i, w HAVING min(g) > 9 ORDER BY 1 LIMIT 5",
            "GROUP BY ROLLUP (i, w) ORDER BY 1 DESC, 3 LIMIT 7",
        ):
            sql = f"SELECT i, count(g), w, avg(n), avg(i), var_pop(i * 2::float8 * 0) FROM t {rest}"
            self.assertLess(self.assert_offloads(sql, ordered=True)["Returned Groups"], 100)

    def test_mean_that_is_too_wide_matters_only_among_the_first(self):
        sql = "SELECT i, avg(CASE WHEN i = 9 THEN 1e-50 ELSE 0 END) FROM t GROUP BY 1 ORDER BY 1"
        self.assert_offloads(f"{sql} DESC LIMIT 3", ordered=True)
        self.assert_same_answer(f"{sql} LIMIT 10", mode="force", ordered=True)
        self.assertIn("Fallback", gpuagg_nodes(self.db.explain(f"{sql} LIMIT 10"))[0])
