"""similarity() and bounds on a distance, against the sequential scan."""

import random

from test.harness.answers import plan_nodes
from test.harness.similarity import PROBE, SERVICE, SimilarityTest, index_scans

SIMILARITY = f"similarity(name, {PROBE})"


class Spellings(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.create_table(800)

    def rows_read(self, sql):
        scans = index_scans(self.db.explain(sql))
        return sum(s["Actual Rows"] + s.get("Rows Removed by Filter", 0) for s in scans)

    def assert_stops(self, condition, source="t", slack=0):
        """Checks the rows, and that the scan read at most so many others."""
        sql = f"SELECT id FROM {source} WHERE {condition} ORDER BY id"
        rows = self.assert_searches(sql, sides=[SERVICE]).rows
        self.assertLessEqual(self.rows_read(sql), len(rows) + slack, sql)

    def test_bounds_at_values_that_rows_have(self):
        chance = random.Random(self.options.seed)
        for measure, comparisons in [
            (SIMILARITY, [">", ">="]),
            (f"similarity({PROBE}, name)", [">", ">="]),
            (f"({PROBE} <-> name)", ["<", "<="]),
            (f"(name <~> {PROBE})", ["<", "<="]),
            (f"(name <#> {PROBE})", ["<", "<="]),
        ]:
            counts = self.db.rows(
                f"""SELECT {measure}, count(*) FROM t
                WHERE name <~> {PROBE} < 0.9 AND name <#> {PROBE} > -11
                GROUP BY 1 ORDER BY 1"""
            )
            for comparison in comparisons:
                for cast in ("::real", "::float8"):
                    value, ties = chance.choice(counts)
                    limit = f"'{value}'{cast}"
                    turned = comparison.translate(str.maketrans("<>", "><"))
                    forms = [f"{measure} {comparison} {limit}", f"{limit} {turned} {measure}"]
                    self.assert_stops(chance.choice(forms), slack=int(ties) * (">" in comparison))

    def test_bounds_at_the_ends(self):
        for condition in ["> 0", ">= 0", "> -1", ">= 1", "> '-infinity'"]:
            self.assert_stops(f"{SIMILARITY} {condition}")
        for condition in ["< 1", "<= 1", "<= 0", "< 'NaN'", "< (SELECT 0.5)"]:
            self.assert_stops(f"name <-> {PROBE} {condition}")
        for condition in [
            f"{SIMILARITY} > 'NaN'",
            f"{SIMILARITY} > (SELECT NULL::real)",
            "similarity(name, (SELECT NULL::text)) >= 0",
            f"name <-> {PROBE} < 0",
        ]:
            sql = f"SELECT id FROM t WHERE {condition}"
            self.assertEqual((self.db.rows(sql), self.rows_read(sql)), ([], 0))
            self.assertTrue(index_scans(self.db.explain(sql)))

    def test_conditions_that_are_no_bound(self):
        self.db.run(
            "CREATE FUNCTION similarity(text, text) RETURNS real IMMUTABLE "
            "LANGUAGE plpgsql AS 'BEGIN RETURN length($1); END'"
        )
        for condition in [
            f"scratch.{SIMILARITY} > 12",
            f"public.{SIMILARITY} < 0.2",
            f"public.{SIMILARITY} > id / 800.0",
            "public.similarity(name, name) > 0.5",
            f"name <-> {PROBE} > 0.7",
        ]:
            self.assert_searches(f"SELECT id FROM t WHERE {condition} ORDER BY id", sides=[])
            self.assert_nearest(source=f"t WHERE {condition}", limit="", sides=[SERVICE])
        self.assert_nearest(source="t WHERE name <-> 'ben wik' < 0.8", limit="")

    def test_bound_ends_a_scan_that_has_a_limit(self):
        sql = f"SELECT name <-> {PROBE} FROM t WHERE name <-> {PROBE} < 0.6 ORDER BY 1 LIMIT 700"
        self.assertEqual(len(self.assert_searches(sql).rows), self.rows_read(sql))

    def test_descending_similarity(self):
        for probe in (PROBE, "''", "(SELECT NULL::text)"):
            for rest in [
                "ORDER BY 1 DESC LIMIT 12",
                "ORDER BY 1 DESC NULLS LAST LIMIT 12",
                "ORDER BY 1 DESC",
                "WHERE id % 2 = 0 ORDER BY 1 DESC, id LIMIT 20 OFFSET 2",
            ]:
                columns = f"similarity(name, {probe})" + ", id" * (", id" in rest)
                self.assert_searches(f"SELECT {columns} FROM t {rest}", sides=[SERVICE])
        for where in ("true", f"name % {PROBE}", f"{SIMILARITY} > 0.4"):
            sql = f"SELECT id FROM t WHERE {where} ORDER BY {SIMILARITY} DESC, id LIMIT 12"
            self.assert_searches(sql)
            self.assertLess(self.rows_read(sql), 150)
        self.assert_searches(f"SELECT {SIMILARITY} FROM t ORDER BY 1 LIMIT 5", sides=[])

    def test_probes_that_only_a_later_node_can_compute(self):
        for probe in (f"unnest(ARRAY[{PROBE}, 'ben wik'])", "'ben ' || count(*) OVER ()"):
            for measure, order in [
                (f"similarity(name, {probe})", "DESC"),
                (f"name <-> ({probe})", ""),
            ]:
                sql = f"SELECT {measure} FROM t ORDER BY 1 {order} NULLS LAST LIMIT 5"
                self.assert_searches(sql, sides=[])

    def test_similarities_that_round_to_one_distance(self):
        self.db.run(
            """CREATE TABLE long AS SELECT n AS id, 'zq ' || string_agg(
                chr(97 + g % 25) || chr(97 + g / 25 % 25) || chr(97 + g / 625), ' ') AS name
            FROM generate_series(0, 7) n, generate_series(0, 12000 - n) g GROUP BY n ORDER BY n""",
            "CREATE INDEX ON long USING gpuagg (name)",
        )
        counts = "count(DISTINCT similarity(name, 'z')) - count(DISTINCT name <-> 'z')"
        self.assertGreater(int(self.db.value(f"SELECT {counts} FROM long")), 2)
        ranked = self.assert_searches(
            "SELECT similarity(name, 'z'), id FROM long ORDER BY 1 DESC LIMIT 4"
        )
        self.assert_stops(f"similarity(name, 'z') >= '{ranked.rows[2][0]}'::real", "long", slack=5)

    def test_partitions_expressions_and_partial_indexes(self):
        self.db.run(
            "CREATE TABLE p (name varchar, id int) PARTITION BY RANGE (id)",
            "CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (300)",
            "CREATE TABLE p1 PARTITION OF p DEFAULT",
            "INSERT INTO p SELECT name, id FROM t",
            "CREATE INDEX ON p USING gpuagg (name)",
            "CREATE INDEX ON t USING gpuagg (reverse(name)) WHERE id > 100",
        )
        self.assert_stops(f"{SIMILARITY} > 0.41", "p")
        for where in ("true", "id > (SELECT 400)", "id < (SELECT 200)"):
            self.assert_searches(
                f"SELECT {SIMILARITY} FROM p WHERE {where} ORDER BY 1 DESC LIMIT 20"
            )
        reversed_condition = "similarity(reverse(name), 'neslo iram') > 0.31"
        self.assert_stops(f"{reversed_condition} AND id > 100")
        self.assert_searches(f"SELECT id FROM t WHERE {reversed_condition} ORDER BY 1", sides=[])

    def test_joins_are_batched(self):
        self.db.run(
            "CREATE TABLE a AS SELECT n, name_of(n * 97 / 2) AS q, "
            "0.2 + n / 99.0::real AS least FROM generate_series(1, 40) n; ANALYZE a"
        )
        best = "SELECT similarity(name, q) AS s FROM t ORDER BY 1 DESC"
        for sql in [
            "SELECT n, id FROM a JOIN t ON similarity(q, name) > 0.4",
            "SELECT n, id FROM a LEFT JOIN t ON similarity(name, q) >= least",
            "SELECT n, id FROM a JOIN t ON q <-> name < 0.6",
            f"SELECT n, s FROM a, LATERAL ({best} LIMIT 10) m",
            f"SELECT n, ({best} NULLS LAST LIMIT 1) FROM a WHERE q IS NOT NULL",
        ]:
            self.assert_searches(f"{sql} ORDER BY 1, 2", sides=[SERVICE])
            nodes = plan_nodes(self.db.explain(sql)["Plan"])
            (node,) = (node for node in nodes if "Probes" in node)
            self.assertGreater(node["Probes"], 3 * node["Batches"], sql)

    def test_row_security_comes_before_the_bound(self):
        self.db.run(
            "CREATE ROLE speller; GRANT USAGE ON SCHEMA scratch TO speller",
            "GRANT SELECT ON t TO speller",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id % 3 = 0)",
            "SET ROLE speller",
        )
        self.assert_searches(f"SELECT id FROM t WHERE {SIMILARITY} > 0.3 ORDER BY 1")
        self.assert_searches(f"SELECT id FROM t ORDER BY {SIMILARITY} DESC, id LIMIT 9")
