"""Queries in which the planner has rewritten something, or PostgreSQL evaluates it lazily."""

from test.harness.answers import gpuagg_nodes
from test.harness.case import ClusterTest, workers


class PlannerCorners(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            """CREATE TABLE t AS SELECT i id, i % 5 a, i % 3 b, CASE WHEN i % 4 > 0 THEN i END n
                FROM generate_series(1, 1000) i""",
            "CREATE TABLE empty (LIKE t)",
            "ANALYZE t",
        )

    def test_key_without_columns(self):
        self.assert_offloads("SELECT (SELECT 1), count(*) FROM t GROUP BY 1")
        self.assert_offloads("SELECT (SELECT 1), count(*) FROM empty GROUP BY 1")
        self.assert_offloads("SELECT (SELECT count(*) FROM t GROUP BY o.a) FROM t o WHERE id < 3")
        self.assert_offloads("SELECT generate_series(1, 3), count(*) FROM t GROUP BY 1")
        self.db.set({"plan_cache_mode": "force_generic_plan"})
        self.db.run("PREPARE p(int) AS SELECT $1, b, count(*) FROM t GROUP BY 1, 2")
        self.assert_offloads("EXECUTE p(7)")

    def test_output_rewritten_apart_from_its_key(self):
        for output, key in (
            ("NOT (a = b)", "a = b"),
            ("CASE WHEN NOT (a > 2) THEN 'low' ELSE 'high' END", "a > 2"),
            ("NOT (n IS NULL)", "n IS NULL"),
            ("id / (SELECT 500) * 500", "id / (SELECT 500)"),
        ):
            self.assert_same_answer(
                f"SELECT {output}, count(*) FROM t GROUP BY {key}", mode="force"
            )

    def test_primary_key_does_not_cover_inheritance_children(self):
        self.db.run(
            "CREATE TABLE parent (id int PRIMARY KEY, name text)",
            "CREATE TABLE child () INHERITS (parent)",
            "INSERT INTO parent VALUES (1, 'a')",
            "INSERT INTO child VALUES (1, 'b')",
        )
        self.assert_same_answer("SELECT id, name, count(*) FROM parent GROUP BY id", mode="force")
        self.assert_offloads("SELECT id, name, count(*) FROM ONLY parent GROUP BY id")

    def test_what_no_row_reaches_raises_nothing(self):
        self.db.run(
            """CREATE FUNCTION fail() RETURNS int LANGUAGE plpgsql STABLE
                AS $$BEGIN RAISE 'no'; END$$"""
        )
        for sql in (
            "SELECT count(*) FROM t WHERE a < 0 AND b = (SELECT a FROM t)",
            "SELECT sum(a + (SELECT a FROM t)) FROM t WHERE a < 0",
            "SELECT a FROM empty GROUP BY a HAVING count(*) > (SELECT a FROM t)",
            "SELECT count(*) FROM t WHERE a < 0 AND b + 1 > a + fail()",
        ):
            self.assert_offloads(sql)

    def test_subquery_in_a_parallel_scan_runs_on_the_device(self):
        self.db.set(workers(2))
        node = self.assert_offloads("SELECT count(*) FROM t WHERE id > (SELECT 990)")
        self.assertEqual(node["Streamed Rows"] + node["Resident Rows"], 1000)

    def open_cursors(self, sql, count):
        self.db.run("BEGIN")
        self.addCleanup(self.db.run, "ROLLBACK")
        for n in range(count):
            self.db.run(f"DECLARE c{n} CURSOR FOR {sql}")
            self.assertEqual(len(self.db.rows(f"FETCH c{n}")), 1)

    def test_cursors_over_small_results_hold_no_connection(self):
        self.db.set({"gpuagg.mode": "require"})
        self.open_cursors("SELECT id, count(*) FROM t GROUP BY id", 400)

    def test_too_many_open_queries_fall_back(self):
        self.db.set({"gpuagg.mode": "force"})
        sql = "SELECT id, lpad(id::text, 100), count(*) FROM t GROUP BY 1, 2"
        self.open_cursors(sql, 40)
        (node,) = gpuagg_nodes(self.db.explain(sql))
        self.assertIn("offloaded queries open", node["Fallback"])
