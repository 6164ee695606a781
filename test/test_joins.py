"""Joins on the device: the planner's rewritings, child plans, policies and fallbacks."""

from test.directed import DirectedTest, has_child_plan
from test.harness.answers import gpuagg_nodes


class Joins(DirectedTest):
    def test_outer_joins_in_any_legal_order(self):
        for joins in (
            "LEFT JOIN dim a ON f.x = a.x LEFT JOIN dim b ON a.y = b.x",
            "LEFT JOIN (dim a LEFT JOIN dim b ON a.y = b.x) ON f.x = a.x WHERE b.n IS NULL",
            "LEFT JOIN (dim a JOIN dim b ON a.y = b.x) ON f.x = coalesce(b.n, 4)",
            "LEFT JOIN dim a ON f.x = a.x LEFT JOIN dim b ON coalesce(a.n, 4) = b.x",
        ):
            sql = f"SELECT coalesce(a.n, 9), b.y, count(*) FROM fact f {joins} GROUP BY 1, 2"
            self.assertEqual(len(self.assert_reads_tables(sql)["Joins"]), 2)

    def test_anti_join_shows_nulls_for_its_other_side(self):
        node = self.assert_reads_tables(
            """SELECT d.y, count(*), count(d.id) FROM fact f LEFT JOIN dim d ON f.x = d.x
                WHERE d.x IS NULL AND coalesce(d.n, f.y) > 2 GROUP BY 1"""
        )
        self.assertRegex(node["Joins"][0], "^anti")

    def test_semi_join_with_duplicates_in_a_chain_of_equalities(self):
        node = self.assert_reads_tables(
            """SELECT count(*), sum(f.y) FROM dim d, fact f
                WHERE d.id + 0 IN (SELECT x FROM dim) AND f.id = d.id + 0"""
        )
        self.assertEqual(len(node["Joins"]), 2)

    def test_expression_from_under_an_outer_join_is_null_without_a_match(self):
        for value in ("1", "coalesce(n, 9)"):
            self.assert_offloads(
                f"""SELECT v, count(*) FROM fact f
                    LEFT JOIN (SELECT x, {value} v FROM dim) d ON f.x = d.x GROUP BY v"""
            )

    def test_fallback_plans_a_joined_subquery_again(self):
        for side in (
            "(SELECT x FROM dim UNION SELECT 3)",
            "(SELECT x FROM dim ORDER BY id LIMIT 20)",
            "(SELECT count(*) FROM dim GROUP BY x)",
            "(SELECT x FROM dim WHERE y NOT IN (SELECT id FROM dim))",
            "generate_series(1, 4)",
        ):
            node = self.assert_falls_back(
                f"SELECT sum(wide) FROM fact f JOIN {side} d(x) ON d.x = f.x WHERE wide + 1 > 0"
            )
            self.assertTrue(node["Joins"] and has_child_plan(node), side)

    def test_joined_maximum_through_an_index(self):
        self.db.run("CREATE INDEX ON fact ((ARRAY[id]))")
        self.assert_falls_back(
            """SELECT sum(wide) FROM fact
                JOIN (SELECT (min(ARRAY[id]))[1] + 6 m FROM fact) least ON m = x"""
        )

    def test_nested_subqueries_do_not_double_at_each_level(self):
        sql = "SELECT id, wide FROM dim"
        for _ in range(10):
            sql = f"SELECT id, max(q.wide) wide FROM dim JOIN ({sql}) q USING (id) GROUP BY id"
        self.assert_falls_back(sql)
        nodes = gpuagg_nodes(self.db.explain(sql))
        self.assertLess(max(node["Actual Loops"] for node in nodes), 20)
        self.assertLess(len(nodes), 100)

    def test_failure_in_any_job_falls_back(self):
        for table in ("f", "a", "b"):
            node = self.assert_falls_back(
                f"""SELECT f.y, sum({table}.wide) FROM fact f JOIN dim a ON a.id = f.x
                    JOIN dim b ON b.id = f.y + 3 GROUP BY 1"""
            )
            self.assertEqual(len(node["Joins"]), 2)

    def test_rescans_that_fall_back_only_sometimes(self):
        self.assert_falls_back(
            """SELECT o, (SELECT sum(f.wide) FROM fact f JOIN dim d ON d.id = f.x
                    WHERE f.id % 3 = o % 3 AND d.y NOT IN (SELECT id FROM dim WHERE id < o))
                FROM generate_series(0, 7) o"""
        )

    def test_recursive_term(self):
        self.assert_offloads(
            """WITH RECURSIVE r(x, depth) AS (SELECT 1, 0 UNION ALL
                    SELECT DISTINCT y, depth + 1 FROM r JOIN fact USING (x) WHERE depth < 3)
                SELECT * FROM r"""
        )

    def test_unmatched_rows_reach_no_function(self):
        for sql in (
            "SELECT sum(nonzero(f.x)) FROM fact f JOIN dim d ON f.x = d.id",
            "SELECT sum(nonzero(d.x - 20)) FROM fact f JOIN dim d ON f.x = d.x",
            "SELECT sum(nonzero(x)) FROM fact WHERE x IN (SELECT id FROM dim)",
            """SELECT sum(nonzero(x - 2)) FROM fact f
                WHERE NOT EXISTS (SELECT FROM dim WHERE x = f.x)""",
        ):
            self.assertGreater(self.assert_reads_tables(sql)["Mapped Values"], 0)

    def test_hidden_rows_reach_no_function(self):
        self.db.run(
            "ALTER FUNCTION nonzero COST 0.001",
            "CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM dim WHERE y::text <> '0'",
            "CREATE TABLE guarded AS TABLE dim",
            "ALTER TABLE guarded ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY shown ON guarded USING (y::text <> '0')",
        )
        self.become_reader()
        for side in ("barrier", "guarded"):
            for rest in (
                "ON f.x = d.x WHERE nonzero(d.y) > 0",
                "ON f.x = nonzero(d.y)",
                "ON f.x = d.x AND nonzero(d.y * (f.y + 1)) > 0",
            ):
                sql = f"SELECT nonzero(d.y), count(*) FROM fact f JOIN {side} d {rest} GROUP BY 1"
                self.assertTrue(self.assert_offloads(sql)["Joins"], sql)

    def test_statements_that_hold_a_query(self):
        sql = "SELECT d.y, count(DISTINCT s) FROM fact f JOIN dim d USING (x) GROUP BY ROLLUP (1)"
        self.db.set({"gpuagg.mode": "off"})
        want = self.db.rows(sql)
        self.db.set({"gpuagg.mode": "require"})
        self.db.run(
            f"CREATE TABLE made AS {sql}",
            f"CREATE VIEW plain AS {sql}",
            f"CREATE MATERIALIZED VIEW kept AS {sql} WITH NO DATA",
            "REFRESH MATERIALIZED VIEW kept",
            f"DECLARE held SCROLL CURSOR WITH HOLD FOR {sql}",
            "MOVE ALL held",
        )
        for read in ("TABLE made", "TABLE plain", "TABLE kept", "FETCH BACKWARD ALL held"):
            self.assertCountEqual(self.db.rows(read), want, read)

    def test_serializable_reads_of_a_joined_table_are_noticed(self):
        sessions = [self.db, self.connect()]
        sql = "SELECT count(*) FROM fact JOIN dim USING (x)"
        for session in sessions:
            session.set({"gpuagg.mode": "require"})
            session.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
            self.assertTrue(gpuagg_nodes(session.explain(sql))[0]["Joins"])
        for session in sessions:
            session.run("INSERT INTO dim VALUES (0, 1)")
        sessions[0].run("COMMIT")
        with self.assert_sqlstate("40001"):
            sessions[1].run("COMMIT")
