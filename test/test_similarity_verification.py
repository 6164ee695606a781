"""The distances that a scan computes from the rows, against pg_trgm's and fuzzystrmatch's."""

import random

from test.harness.similarity import PROBE, SERVICE, SimilarityTest, names, use_index
from test.test_similarity_distances import ALPHABETS, quoted

FAR = "'Olsen Wikson Katina Bergen Holmer Benina Lindson Ulo Sander Marien Joa Alen'"


def table_of(texts):
    return (
        "CREATE TABLE t AS SELECT id, name "
        f"FROM unnest(ARRAY[{', '.join(map(quoted, texts))}]) WITH ORDINALITY u(name, id)"
    )


class OwnDistances(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.chance = random.Random(self.options.seed)

    def session_in(self, name, settings):
        self.db.run(f"CREATE DATABASE {name} TEMPLATE template0 {settings}")
        session = self.connect(database=name)
        session.run("CREATE EXTENSION gpuagg_trgm CASCADE", "CREATE EXTENSION fuzzystrmatch")
        return session

    def edited(self, text, letters, edits):
        for _ in range(edits):
            at, new = self.chance.randint(0, len(text)), self.chance.choice(["", *letters])
            text = text[:at] + new + text[at + self.chance.randint(0, 1) :]
        return text[:255]

    def test_edits_across_the_words_of_a_column(self):
        """The last probe has more distinct characters than there are letters for."""
        session = self.session_in("edits", "ENCODING UTF8 LOCALE 'C'")
        letters = "abcé東😀"
        lengths = (1, 56, 63, 64, 65, 100, 128, 129, 192, 250)
        probes = ["".join(self.chance.choices(letters, k=length)) for length in lengths]
        probes += ["".join(chr(0x4E00 + n) for n in range(count)) for count in (128, 129)]
        amounts = (0, 1, 2, 5, 9, 20, 40, 60, 80, 110, 150)
        texts = [self.edited(p, letters + "xß", edits) for p in probes for edits in amounts]
        texts += [p[cut:] + p[:shift] for p in probes for cut, shift in ((25, 25), (50, 0), (0, 5))]
        session.run(table_of(texts), "CREATE INDEX ON t USING gpuagg (name gpuagg_edit_ops)")
        wrong = """SELECT a.name, b.name FROM t a JOIN t b ON b.id - a.id BETWEEN -6 AND 6
                   WHERE a.name <!> b.name <> levenshtein(a.name, b.name)"""
        self.assertEqual(session.rows(wrong), [])
        for probe in map(quoted, probes):
            for limit in (2, 6, 9, 12):
                sql = f"SELECT {{}} FROM t ORDER BY 1 LIMIT {limit}"
                self.assert_searches(
                    sql.format(f"name <!> {probe}"),
                    session,
                    sides=[SERVICE],
                    reference=sql.format(f"levenshtein(name, {probe})"),
                )

    def test_word_similarity_is_pg_trgm_s_to_the_bit(self):
        """With few letters, trigrams recur, and the best stretch is not always the one it finds."""
        session = self.session_in("words", "ENCODING UTF8 LOCALE 'C.UTF-8'")
        texts = [
            "".join(self.chance.choices(letters, k=self.chance.choice([2, 9, 30, 60, 200])))
            for letters in ["ab ", "abc ", "aAbBcd -", "abcdefg  "] * 60
            + [alphabet + "ab " for alphabet in ALPHABETS] * 5
        ]
        probes = [*self.chance.sample(texts, 12), "ab", "-"]
        session.run(
            table_of([*texts, "", None]),
            "INSERT INTO t VALUES (0, 'b' || repeat('-', 70000) || 'ab ca')",
            "CREATE INDEX ON t USING gpuagg (name gpuagg_trgm_ops)",
        )
        for probe in map(quoted, probes):
            for operator in ("<->>", "<->>>"):
                sql = f"SELECT id, name {operator} {probe} FROM t ORDER BY 2, 1"
                self.assert_searches(sql, session, sides=[SERVICE])


class Rounds(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            f"CREATE TABLE t WITH (fillfactor = 80) AS {names(1, 12000)}",
            "CREATE INDEX i ON t USING gpuagg (name gpuagg_edit_ops)",
            "CREATE INDEX j ON t USING gpuagg (name gpuagg_trgm_ops)",
            "UPDATE t SET id = -id WHERE id % 9 = 0; DELETE FROM t WHERE id % 13 = 0",
            f"INSERT INTO t {names(12001, 12050)}",
            "ANALYZE t",
        )

    def test_a_scan_can_go_on_past_its_limit(self):
        for distance in (f"name <!> {FAR}", "name <!> 'qqqqqqqqqqqqqq'", f"name <->>> {PROBE}"):
            for condition in ("true", "id % 500 = 1", "name IS NULL OR id = 1"):
                for limit in (3, 1500):
                    self.assert_searches(
                        f"SELECT {distance} FROM t WHERE {condition} ORDER BY 1 LIMIT {limit}"
                    )
            self.assert_searches(f"SELECT id, {distance} FROM t ORDER BY 2, 1 LIMIT 5")

    def fetched_here(self, sql):
        fetched = "SELECT pg_stat_get_xact_tuples_fetched('i'::regclass)"
        use_index(self.db, SERVICE)
        before = int(self.db.value(fetched))
        self.db.run(sql)
        return int(self.db.value(fetched)) - before

    def test_workers_verify_a_large_round(self):
        sql = f"SELECT id, name <!> {FAR} FROM t ORDER BY 2, 1 LIMIT 200"
        self.db.run("BEGIN", "DELETE FROM t WHERE id % 5 = 0", f"INSERT INTO t {names(1, 50)}")
        alone = self.fetched_here(sql)
        self.db.set({"parallel_setup_cost": 10, "min_parallel_table_scan_size": "1GB"})
        self.db.set({"parallel_leader_participation": "off", "max_parallel_workers_per_gather": 2})
        self.assertLess(self.fetched_here(sql), alone / 2)
        self.assert_searches(f"{sql} FOR UPDATE", sides=[SERVICE])
        self.db.set({"parallel_leader_participation": "on"})
        words = "SELECT id, name <->> 'son' FROM t ORDER BY 2, 1 LIMIT 700"
        self.assert_searches(words, sides=[SERVICE])
        self.db.set({"parallel_leader_participation": "off", "max_parallel_workers": 0})
        self.assertEqual(self.fetched_here(sql), alone)
        self.db.run("RESET max_parallel_workers; SET max_parallel_workers_per_gather = 0")
        self.assertEqual(self.fetched_here(sql), alone)
        self.db.run("ROLLBACK")

    def test_workers_are_not_used_for_what_they_cannot_read_or_run(self):
        self.db.run(
            "CREATE TEMP TABLE private AS TABLE t",
            "CREATE INDEX ON private USING gpuagg (name gpuagg_edit_ops)",
            "CREATE FUNCTION same(name text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS "
            "'BEGIN RETURN name; EXCEPTION WHEN OTHERS THEN RETURN NULL; END'",
            "CREATE INDEX ON t USING gpuagg (same(name) gpuagg_edit_ops)",
        )
        self.db.set({"parallel_setup_cost": 10, "parallel_leader_participation": "off"})
        for column, table in (("name", "private"), ("same(name)", "t")):
            sql = f"SELECT {column} <!> {FAR} FROM {table} ORDER BY 1 LIMIT 200"
            self.assert_searches(sql, sides=[SERVICE])

    def test_workers_do_not_run_the_predicate_of_a_partial_index(self):
        self.db.run(
            "CREATE TEMP TABLE private AS SELECT 3 AS id",
            "CREATE FUNCTION first_id() RETURNS int IMMUTABLE LANGUAGE plpgsql AS "
            "'BEGIN RETURN (TABLE private); END'",
            "DROP INDEX i",
            "CREATE INDEX i ON t USING gpuagg (name gpuagg_edit_ops) WHERE id > first_id()",
            "BEGIN",
        )
        sql = f"SELECT name <!> {FAR} FROM t WHERE id > first_id() ORDER BY 1 LIMIT 200"
        alone = self.fetched_here(sql)
        self.db.set({"parallel_setup_cost": 10, "parallel_leader_participation": "off"})
        self.db.set({"max_parallel_workers_per_gather": 2})
        self.assertLess(self.fetched_here(sql), alone / 2)
        self.assert_searches(sql, sides=[SERVICE])
        self.db.run("ROLLBACK")
