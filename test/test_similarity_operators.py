"""Word similarity, LIKE, equality and the array operators, against the sequential scan."""

import math
import random

from test.harness.answers import plan_nodes
from test.harness.install import pg_major
from test.harness.similarity import (
    PROBE,
    SERVICE,
    SimilarityTest,
    names,
    scan_sequentially,
    use_index,
)
from test.test_similarity_distances import ALPHABETS, DATABASES, ELEMENTS, float4, quoted

WORD_PROBES = [PROBE, "'olsn'", "'berg kat'", "'a'", "'zzz'", "''"]
LOOSE = "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"

# Letters that are lower-cased by their neighbours, or to another letter's lower case.
TREACHEROUS = ["Σσςa", "Iİiı\u0307a", "\u212akKÅ\u212bå", "I\u0656\u0307\u2de0"]  # noqa: RUF001


class Words(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.create_table(1200)
        self.db.run(f"INSERT INTO t {names(1201, 1300)}")

    def test_orderings(self):
        for probe in [*WORD_PROBES, "(SELECT NULL::text)"]:
            for distance in (f"name <->> {probe}", f"{probe} <<<-> name"):
                self.assert_searches(f"SELECT id, {distance} FROM t ORDER BY 2, 1 LIMIT 15")
        for operator in ("<->>", "<->>>"):
            self.assert_searches(f"SELECT ctid, name {operator} {PROBE} FROM t ORDER BY 2, 1")

    def test_thresholds(self):
        for setting, operator in (("word", "%>"), ("strict_word", "%>>")):
            for threshold, probe in zip([0.3, 0.6, 0.5, 1, 0, 0], WORD_PROBES, strict=True):
                self.db.set({f"pg_trgm.{setting}_similarity_threshold": threshold})
                self.assert_searches(f"SELECT id FROM t WHERE name {operator} {probe} ORDER BY 1")

    def test_the_scan_spares_a_threshold_its_recheck(self):
        """Only rows that are right at the threshold, or very long, are left to the executor."""
        self.db.run("INSERT INTO t VALUES (0, repeat('-', 70000) || 'Mari Olsen')")
        self.db.run("INSERT INTO t VALUES (-1, 'Mari Bergen Holmer Olsen' || repeat('-', 70000))")
        for setting, operator in (("word", "%>"), ("strict_word", "%>>")):
            self.db.set({f"pg_trgm.{setting}_similarity_threshold": 0.71})
            sql = f"SELECT id FROM t WHERE name {operator} {PROBE}"
            self.assertIn(("0",), self.assert_searches(f"{sql} ORDER BY 1").rows)
            for other in ("enable_bitmapscan", "enable_indexscan"):
                use_index(self.db, SERVICE)
                self.db.set({other: "off"})
                self.assertEqual(self.scan_node(sql)["Rows Removed by Index Recheck"], 1)
            for threshold in (0.5, 0.5000001, 0.49999999):
                self.db.set({f"pg_trgm.{setting}_similarity_threshold": threshold})
                self.assert_searches(f"{sql} ORDER BY 1")

    def test_a_threshold_ends_the_ordered_scan(self):
        sql = f"SELECT id, name <->> {PROBE} FROM t WHERE {PROBE} <% name ORDER BY 2, 1 LIMIT 900"
        self.assertTrue(self.assert_searches(sql).rows)
        scan = self.scan_node(sql)
        self.assertIn("Order By", scan)
        self.assertLess(scan["Rows Removed by Index Recheck"], 200)

    def scan_node(self, sql):
        plan = self.db.explain(sql)["Plan"]
        return next(node for node in plan_nodes(plan) if "Relation Name" in node)

    def test_conditions_together(self):
        self.db.run("INSERT INTO t VALUES (0, 'Mari Olsen a')")
        conditions = [
            "name LIKE '%Olsen%'",
            "name ILIKE 'mari%'",
            "name LIKE '%a%'",
            f"name % {PROBE}",
            f"name %> {PROBE}",
            "name = 'Mari Olsen a'",
            "name LIKE ANY ('{Mar%,NULL,%berg%}')",
        ]
        for number, first in enumerate(conditions):
            for second in conditions[number + 1 :]:
                sql = f"SELECT id, name <-> {PROBE} FROM t WHERE {first} AND {second}"
                self.assertTrue(self.assert_searches(f"{sql} ORDER BY 2, 1 LIMIT 50").rows, sql)

    def test_a_pattern_narrows_the_search(self):
        for condition in ("LIKE '%Holmer%' AND name LIKE 'Kat%'", "ILIKE 'kat%holmer%'", "= ''"):
            sql = f"SELECT id FROM t WHERE name {condition} ORDER BY 1"
            self.assertTrue(self.assert_searches(sql).rows)
            self.assertLess(self.scan_node(sql)["Rows Removed by Index Recheck"], 5)

    def test_a_pattern_without_trigrams_is_not_searched_for(self):
        self.db.set({"random_page_cost": 1, "seq_page_cost": 1, "cpu_tuple_cost": 1})
        self.assertIn("Index", str(self.scan_node("SELECT id FROM t WHERE name LIKE '%qqq%'")))
        sql = "SELECT id FROM t WHERE name LIKE '%er%'"
        self.assertEqual(self.scan_node(sql)["Node Type"], "Seq Scan")
        self.assertIn("Order By", self.scan_node(f"{sql} ORDER BY name <-> {PROBE} LIMIT 1"))

    def test_odd_patterns(self):
        long = "word " * 300
        self.db.run(f"INSERT INTO t VALUES (0, '{long}é'), (-1, 'a_b%c\\d'), (-2, 'a b c d')")
        for pattern in ("", "%", long + "_", "a\\_b\\%c\\\\d", "\\a_\\b%"):
            found = self.assert_searches(f"SELECT id FROM t WHERE name LIKE '{pattern}' ORDER BY 1")
            self.assertTrue(found.rows, pattern)
        with self.assert_sqlstate("22025"):
            self.db.run("SELECT id FROM t WHERE name LIKE 'Mari Ols\\'")

    def test_nondeterministic_collation(self):
        self.db.run(LOOSE, "ALTER TABLE t ALTER name TYPE text COLLATE loose")
        self.db.run("INSERT INTO t VALUES (0, 'pâté'), (-1, 'PATE')")
        for operator in ("=", "LIKE") if pg_major() >= 18 else ("=",):
            found = self.assert_searches(
                f"SELECT id FROM t WHERE name {operator} 'pate' ORDER BY 1"
            )
            self.assertEqual(len(found.rows), 2)


class Patterns(SimilarityTest):
    """Each pattern is made from a row, so that it nearly always has rows to lose."""

    COLLATIONS = ("default", "C", "C.utf8", "en-x-icu", "tr-x-icu", "lt-x-icu")

    def test_every_encoding_and_collation(self):
        for number, (encoding, codec, locale) in enumerate(DATABASES):
            self.db.run(
                f"CREATE DATABASE d{number} TEMPLATE template0 ENCODING '{encoding}' {locale}"
            )
            session = self.connect(database=f"d{number}")
            session.run("CREATE EXTENSION gpuagg_trgm CASCADE")
            usable = session.rows(
                "SELECT c FROM unnest(ARRAY["
                f"{', '.join(map(quoted, self.COLLATIONS))}]) c "
                "WHERE to_regcollation(quote_ident(c)) IS NOT NULL"
            )
            for (collation,) in usable:
                with self.subTest(encoding=encoding, locale=locale, collation=collation):
                    self.compare(session, codec, collation, f"{self.options.seed} {number}")

    def cases(self, codec, chance):
        """Pairs of a text and a pattern."""
        for alphabet in ALPHABETS + TREACHEROUS:
            letters = (alphabet * 3 + " -_ab").encode(codec, "ignore").decode(codec)
            for _ in range(3 if alphabet in ALPHABETS else 9):
                text = "".join(chance.choices(letters, k=chance.randint(3, 7)))
                first, last = chance.choice([0, 0, 1]), len(text) - chance.choice([0, 0, 1])
                middle = text[first:last].replace("_", chance.choice(["_", "\\_"]))
                yield text, "%" * first + middle + "_" * (len(text) - last)

    def compare(self, session, codec, collation, seed):
        cases = self.cases(codec, random.Random(seed + collation))
        rows = ", ".join(f"({n}, {quoted(t)}, {quoted(p)})" for n, (t, p) in enumerate(cases))
        session.run(
            f'BEGIN; CREATE TABLE t (id int, name text COLLATE "{collation}", p text);'
            f"INSERT INTO t VALUES {rows};"
            "CREATE INDEX ON t USING gpuagg (name gpuagg_trgm_ops)"
        )
        lowered = f'lower(q.p COLLATE "{collation}")'
        conditions = ["LIKE q.p", "ILIKE q.p", f"ILIKE {lowered}", "= q.name"]
        found = [f"ARRAY(SELECT id FROM t WHERE name {each} ORDER BY 1)" for each in conditions]
        sql = f"SELECT name, p, {', '.join(found)} FROM t q ORDER BY id"
        session.set({"jit": "off"})
        try:
            want = scan_sequentially(session, sql)
            side = SERVICE if collation == "default" else "off"
            use_index(session, side)
            with self.assert_searched_in(side, session):
                self.assert_same_rows(want, session.query(sql), sql)
            self.assertEqual(str(session.explain(sql, "COSTS OFF")).count("Index Cond"), 4)
            self.assertGreater(sum(row[2] != "{}" for row in want.rows), len(want.rows) / 3)
        finally:
            session.run("ROLLBACK")


class Arrays(SimilarityTest):
    def create_arrays(self, element_type, count):
        chance = random.Random(self.options.seed)
        elements = [*ELEMENTS[element_type], None]
        arrays = [chance.choices(elements, k=n % 8) for n in range(count)]
        texts = [f"ARRAY[{', '.join(map(quoted, array))}]::{element_type}[]" for array in arrays]
        self.db.run(
            "DROP TABLE IF EXISTS t",
            "CREATE TABLE t (id, tags) AS VALUES "
            + ", ".join(f"({n}, {text})" for n, text in enumerate(texts)),
            "CREATE INDEX ON t USING gpuagg (tags)",
            "INSERT INTO t TABLE t UNION ALL VALUES (-1, NULL::" + element_type + "[])",
        )
        return [set(array) - {None} for array in arrays], texts

    def test_distances_follow_their_definitions(self):
        sets, _ = self.create_arrays("int8", 20)
        sql = """SELECT a.id, b.id, a.tags <=> b.tags, a.tags <~>> b.tags, b.tags <<~> a.tags
                 FROM t a, t b WHERE a.id >= 0 AND b.id >= 0"""
        for left, right, cosine, contains, contained in self.db.rows(sql):
            a, b = sets[int(left)], sets[int(right)]
            want = 1 - len(a & b) / max(math.sqrt(len(a) * len(b)), 1)
            self.assertAlmostEqual(float(cosine), want, 6)
            self.assertEqual(
                float4(float(contains)), float4(1 - float4(len(a & b) / len(b))) if b else 0
            )
            self.assertEqual(contains, contained)

    def test_null_elements_are_in_no_array(self):
        self.db.run(
            "CREATE TABLE t (id, tags) AS "
            "VALUES (1, '{1}'::int[]), (2, '{1,NULL}'), (3, '{NULL}'), (4, '{}'), (5, '{{1},{2}}')",
            "CREATE INDEX ON t USING gpuagg (tags)",
        )
        for probe in ("{1}", "{1,NULL}", "{NULL}", "{}"):
            for condition in ("@>", "<@", "&&", "@> '{1}' AND tags @>", "&& '{2}' AND tags @>"):
                self.assert_searches(
                    f"SELECT id FROM t WHERE tags {condition} '{probe}' ORDER BY 1"
                )

    def test_a_constant_past_the_limit_fails_only_a_search(self):
        self.create_arrays("int4", 5)
        self.db.run(
            "CREATE FUNCTION many() RETURNS int[] IMMUTABLE "
            "RETURN ARRAY(SELECT generate_series(0, 500000))"
        )
        self.db.run("ANALYZE t")
        self.assertEqual(self.db.rows("SELECT id FROM t WHERE tags @> many()"), [])
        use_index(self.db, SERVICE)
        with self.assert_sqlstate("54000"):
            self.db.run("SELECT id FROM t WHERE tags @> many()")

    def test_the_index_serves_them(self):
        for element_type in ELEMENTS:
            _, probes = self.create_arrays(element_type, 40)
            for probe in (probes[0], probes[2], probes[7]):
                for distance in (f"tags <=> {probe}", f"{probe} <<~> tags", f"tags <<~> {probe}"):
                    self.assert_nearest(distance, "")
                for operator in ("@>", "<@", "&&"):
                    self.assert_searches(
                        f"SELECT id FROM t WHERE tags {operator} {probe} ORDER BY 1"
                    )
                self.assert_searches(
                    f"SELECT id, tags <#> {probe} FROM t WHERE tags && {probe} ORDER BY 2, 1"
                )
