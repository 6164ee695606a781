"""Expressions that PostgreSQL works out for the device, once for each distinct value."""

from test.directed import DirectedTest
from test.harness.answers import workers_launched
from test.harness.case import workers


class Functions(DirectedTest):
    def create(self, name, body, options="STABLE PARALLEL SAFE"):
        self.db.run(
            f"""CREATE FUNCTION {name}(v int) RETURNS int LANGUAGE plpgsql {options}
                AS $$BEGIN {body}; END$$"""
        )

    def test_called_once_for_each_value_that_passes_the_filter(self):
        self.create("noisy", "RAISE NOTICE 'saw %', v; RETURN v / 2")
        sql = "SELECT noisy(x), count(*) FROM fact WHERE x > 5 GROUP BY 1"
        self.db.set({"gpuagg.batch_rows": 100})
        for count in (0, 2):
            self.db.set(workers(count))
            self.assertEqual(self.assert_reads_tables(sql)["Mapped Values"], 4)
            self.db.notices.clear()
            self.db.run(sql)
            seen = sorted(notice.split()[2] for notice in self.db.notices)
            self.assertEqual(seen, ["6", "7", "8", "9"])

    def test_deleted_rows_reach_no_function(self):
        self.db.run("VACUUM fact", "SELECT gpuagg_prewarm('fact')", "DELETE FROM fact WHERE x = 0")
        self.assert_reads_tables("SELECT sum(nonzero(x)) FROM fact")

    def test_guards(self):
        for aggregate in (
            "sum(CASE WHEN x > 0 THEN nonzero(x) END)",
            "sum(CASE x WHEN 0 THEN 1 WHEN nonzero(x) THEN 2 END)",
            "sum(nonzero(x)) FILTER (WHERE x <> 0)",
            "regr_count(n, nonzero(x)) FILTER (WHERE x <> 0)",
            "bool_and(x = 0 OR nonzero(x) > 1)",
            "bool_or(x > 0 AND nonzero(x) > 1)",
            "sum(coalesce(nullif(x = 0, false)::int, nonzero(x)))",
            "bool_and((x, nonzero(x)) > (-1, 0))",
            "sum(nonzero(CASE WHEN x > 0 THEN 10 / x ELSE 1 END))",
        ):
            self.assert_reads_tables(f"SELECT {aggregate} FROM fact")

    def test_error_and_cancel_inside_a_function(self):
        self.create("stuck", "LOOP END LOOP")
        for count in (0, 2):
            self.db.set(workers(count))
            self.assert_raises_in_both("P0001", "SELECT sum(nonzero(x)) FROM fact")
            with self.assert_sqlstate("57014"):
                self.db.run("SET LOCAL statement_timeout = 100; SELECT sum(stuck(x)) FROM fact")
            self.assert_reads_tables("SELECT sum(nonzero(id)) FROM fact")

    def test_function_that_runs_an_offloaded_query(self):
        self.create(
            "inner_sum",
            """RETURN (SELECT sum(nonzero(x)) FROM fact WHERE x >= v);
                EXCEPTION WHEN raise_exception THEN RETURN -1""",
            "STABLE",
        )
        before = self.stats()["queries"]
        self.assert_reads_tables("SELECT inner_sum(y), count(*) FROM fact GROUP BY 1")
        self.assertGreaterEqual(self.stats()["queries"] - before, 2 * 7)

    def test_variables_of_plpgsql(self):
        self.create("total", "RETURN (SELECT sum(nonzero(id + v)) FROM fact WHERE s ~ v::text)")
        self.db.set({"plan_cache_mode": "force_generic_plan"})
        before = self.stats()["queries"]
        for mode in ("require", "off"):
            self.db.set({"gpuagg.mode": mode})
            self.db.run(
                "DISCARD PLANS", f"CREATE TABLE {mode}_ AS SELECT total(y) FROM dim LIMIT 5"
            )
        self.assertEqual(self.db.rows("TABLE require_"), self.db.rows("TABLE off_"))
        self.assertEqual(self.stats()["queries"] - before, 5)

    def test_workers_run_only_parallel_safe_functions(self):
        self.db.set(workers(2) | {"parallel_leader_participation": "off"})
        for safety in ("SAFE", "RESTRICTED", "UNSAFE"):
            self.create(f"f_{safety}", "RETURN v + 1", f"IMMUTABLE PARALLEL {safety}")
            node = self.assert_reads_tables(f"SELECT sum(f_{safety}(x)) FROM fact")
            self.assertEqual(workers_launched(node) > 0, safety == "SAFE")

    def test_execute_privilege(self):
        self.db.run("REVOKE EXECUTE ON FUNCTION nonzero FROM PUBLIC")
        sql = "SELECT sum(nonzero(x)) FROM fact WHERE id < 0"
        self.assert_reads_tables(sql)
        self.become_reader()
        with self.assert_sqlstate("42501"):
            self.db.run(sql)

    def test_cached_plan_follows_the_time_zone(self):
        sql = """SELECT date_trunc('day', at), extract(hour FROM at), count(*)
            FROM times GROUP BY 1, 2"""
        self.db.run(
            """CREATE TABLE times AS SELECT generate_series(
                timestamptz '2024-03-09', '2024-03-12', '7 minutes') at""",
            "SET gpuagg.mode = require",
            f"PREPARE p AS {sql}",
        )
        for zone in ("UTC", "America/New_York", "Asia/Kathmandu"):
            self.db.set({"TimeZone": zone, "gpuagg.mode": "off"})
            want = self.db.rows(sql)
            self.db.set({"gpuagg.mode": "require"})
            self.assertCountEqual(self.db.rows("EXECUTE p"), want)
            self.assertLess(self.offloaded_node("EXECUTE p")["Mapped Values"], 100)

    def test_questions_and_answers_that_span_batches(self):
        self.db.run("CREATE TABLE long AS SELECT id, lpad(id::text, 1500, 'x') s FROM fact")
        self.db.run("ANALYZE long")
        for key in ("reverse(s)", "lpad(id::text, 1500, 'y')"):
            node = self.assert_reads_tables(f"SELECT {key}, count(*) FROM long GROUP BY 1")
            self.assertEqual(node["Mapped Values"], 3000)

    def test_functions_of_how_a_value_is_stored(self):
        self.db.run("CREATE TABLE long AS SELECT repeat('ab', 500 * id) s, wide FROM dim")
        self.assert_offloads(
            """SELECT pg_column_compression(s), sum(pg_column_size(s)), sum(pg_column_size(wide))
                FROM long GROUP BY 1"""
        )

    def test_field_of_an_anonymous_record_is_explained(self):
        self.db.set({"gpuagg.mode": "force"})
        plan = self.db.explain(
            """SELECT (r).n, count(*) FROM (SELECT information_schema._pg_expandarray(ARRAY[x]) r
                FROM fact) q GROUP BY 1""",
            "VERBOSE",
        )
        self.assertIn("(q.r).n", plan["Plan"]["Output"][0])
        self.assertIn("anonymous record", self.db.notices[-1])

    def test_deep_nesting_is_planned(self):
        self.db.set({"statement_timeout": "60s"})
        for before, after in (
            ("CASE ", " WHEN 1 THEN 2 WHEN 2 THEN 3 ELSE 1 END"),
            ("nullif(", ", 1)"),
        ):
            self.assert_offloads(f"SELECT sum({before * 40}x{after * 40}), bit_and(y) FROM fact")
