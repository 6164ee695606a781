"""Edit distance and subsequence search, against their definitions and the sequential scan."""

import collections
import random
import zlib

from test.harness.similarity import PROBE, SimilarityTest, names
from test.test_similarity_distances import ALPHABETS, quoted

# The CRC-32 of a segment, for each kind of token.
STORED = {
    "name": 150319449,
    "name gpuagg_edit_ops": 2071724531,
    "name gpuagg_text_sequence_ops": 1882755457,
    "numbers": 3636248516,
    "(numbers::int8[]) gpuagg_int8_array_sequence_ops": 2919894205,
    "(ARRAY[name])": 1059060761,
}


class Edits(SimilarityTest):
    def create_index(self, session):
        session.run(
            "CREATE EXTENSION IF NOT EXISTS fuzzystrmatch",
            "CREATE INDEX i ON t USING gpuagg (name gpuagg_edit_ops)",
        )

    def assert_edits(self, probe, limit="", session=None):
        sql = f"SELECT id, {{}} FROM t ORDER BY 2, 1 {limit}"
        reference = sql.format(f"levenshtein(name, {probe})")
        self.assert_searches(sql.format(f"name <!> {probe}"), session, reference=reference)

    def test_nearest_names(self):
        self.db.run(f"CREATE TABLE t AS {names(1, 2000)}")
        self.create_index(self.db)
        self.db.run(f"INSERT INTO t {names(2001, 2500)}", "DELETE FROM t WHERE id % 3 = 0")
        for probe in (
            PROBE,
            "'Kat Brgen 1'",
            "''",
            "'aaaa'",
            "repeat('Olsen', 40)",
            "(SELECT NULL)",
        ):
            self.assert_edits(probe, "LIMIT 12")
        self.db.run("VACUUM (INDEX_CLEANUP ON) t")
        self.assert_edits(PROBE)

    def test_reordered_rows_can_be_locked_and_updated(self):
        self.db.run(
            f"CREATE TABLE t WITH (fillfactor = 50) AS {names(1, 500)}",
            "CREATE INDEX i ON t USING gpuagg (upper(name) gpuagg_edit_ops)",
            "UPDATE t SET id = -id WHERE id % 2 = 0",
        )
        nearest = "FROM t ORDER BY upper(name) <!> 'OLSEN MARI', id LIMIT 20"
        self.assert_searches(f"SELECT ctid, id {nearest}")
        self.assert_searches(f"SELECT id {nearest} FOR UPDATE")
        self.db.run(f"UPDATE t SET id = 0 WHERE ctid IN (SELECT ctid {nearest})")
        self.assertEqual(self.db.value("SELECT count(*) FROM t WHERE id = 0"), "20")

    def test_a_probe_from_each_row_of_a_join(self):
        self.db.run(f"CREATE TABLE t AS {names(1, 500)}", f"CREATE TABLE q AS {names(85, 99)}")
        self.create_index(self.db)
        self.db.run("CREATE INDEX ON t USING gpuagg (name gpuagg_text_sequence_ops)")
        self.db.run("CREATE INDEX ON t USING gpuagg (name gpuagg_trgm_ops)", "SET jit = off")
        for operator in ("<!>", "<|>", "<->>"):
            nearest = f"SELECT t.name {operator} q.name AS d FROM t ORDER BY 1 LIMIT 4"
            self.assert_searches(f"SELECT q.id, d FROM q, LATERAL ({nearest}) m ORDER BY 1, 2")

    def test_few_rows_are_verified(self):
        self.db.run(f"CREATE TABLE t AS {names(1, 3000)}")
        self.create_index(self.db)
        self.assert_edits("'Mari Olsen 12'", "LIMIT 1")
        fetched = "SELECT pg_stat_get_xact_tuples_fetched('i'::regclass)"
        self.db.run("BEGIN")
        before = int(self.db.value(fetched))
        self.db.run("SELECT id FROM t ORDER BY name <!> 'Mari Olsen 12' LIMIT 3")
        self.assertIn(int(self.db.value(fetched)) - before, range(3, 100))

    def test_the_bound_holds_for_repeats_in_any_encoding(self):
        chance = random.Random(self.options.seed)
        for encoding, codec in (("UTF8", "utf8"), ("EUC_JP", "shift_jis"), ("LATIN1", "latin1")):
            self.db.run(
                f"CREATE DATABASE \"{encoding}\" TEMPLATE template0 ENCODING {encoding} LOCALE 'C'"
            )
            session = self.connect(database=encoding)
            letters = "".join(ALPHABETS).encode(codec, "ignore").decode(codec)[-2:] + "a "
            texts = ["".join(chance.choices(letters, k=n % 11)) for n in range(400)]
            session.run(
                "CREATE EXTENSION gpuagg",
                "CREATE TABLE t AS SELECT id, name "
                f"FROM unnest(ARRAY[{', '.join(map(quoted, texts))}]) WITH ORDINALITY u(name, id)",
            )
            self.create_index(session)
            for probe in texts[1:11:2]:
                self.assert_edits(quoted(probe), session=session)

    def test_limits(self):
        self.db.run("CREATE TABLE t AS SELECT 1 AS id, repeat('é', 249999) AS name")
        self.create_index(self.db)
        self.assertEqual(self.assert_nearest("name <!> 'é'").rows, [("1", "249998")])
        for sql in ("INSERT INTO t SELECT 2, name || 'a' FROM t", "SELECT name <!> name FROM t"):
            with self.assert_sqlstate("54000"):
                self.db.run(sql)
        with self.assert_sqlstate("42809"):
            self.db.run("SELECT gpuagg_topk('i', '{a}', 1)")

    def test_row_that_is_filtered_or_hidden_is_never_too_long(self):
        self.db.run(
            "CREATE TABLE long AS SELECT n AS id, repeat('a', n) AS name "
            "FROM unnest(ARRAY[5, 900, 200000]) n",
            "CREATE INDEX ON long USING gpuagg (name gpuagg_edit_ops)",
            "CREATE ROLE editor; GRANT USAGE ON SCHEMA scratch TO editor",
            "GRANT SELECT ON long TO editor; ALTER TABLE long ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY short ON long USING (id < 1000)",
        )
        distance = "name <!> repeat('a', 1000)"
        self.assert_nearest(distance, source="long WHERE length(name) < 1000")
        for where in ("true", f"{distance} > 150000"):
            with self.assert_sqlstate("54000"):
                self.db.run(f"SELECT id FROM long WHERE {where} ORDER BY {distance} LIMIT 5")
        self.db.run("SET ROLE editor")
        self.assert_nearest(distance, source="long")


def aligned(a, b):
    shifts = collections.Counter(i - j for i, x in enumerate(a) for j, y in enumerate(b) if x == y)
    return max(shifts.values(), default=0)


def array(elements):
    return "'{" + ",".join(map(str, elements)) + "}'"


class Subsequences(SimilarityTest):
    def create_sequences(self, sequences, element_type="int4", options=""):
        rows = ", ".join(
            f"({n}, {array(each)}::{element_type}[])" for n, each in enumerate(sequences)
        )
        self.db.run(
            "DROP TABLE IF EXISTS t",
            f"CREATE TABLE t (id, s) AS VALUES {rows}, (-1, NULL)",
            "CREATE INDEX i ON t "
            f"USING gpuagg (s gpuagg_{element_type}_array_sequence_ops) {options}",
        )

    def test_arrays_follow_the_definition(self):
        chance = random.Random(self.options.seed)
        for element_type, codec in (
            ("int2", "copy"),
            ("int4", "varint"),
            ("int8", "auto"),
            ("text", "auto"),
        ):
            sequences = [chance.choices(range(-2, 3), k=n % 35) for n in range(140)]
            self.create_sequences(sequences, element_type, f"WITH (codec = {codec})")
            self.db.run("INSERT INTO t SELECT * FROM t WHERE id < 20")
            for probe in ([], sequences[1], sequences[6], sequences[33]):
                for number, distance in self.assert_nearest(f"s <|> {array(probe)}", "").rows[:-2]:
                    self.assertEqual(distance, str(-aligned(sequences[int(number)], probe)))
                self.assert_nearest(f"s <|> {array(probe)}", "LIMIT 3")

    def test_long_rows_and_probes(self):
        """The probe is put where its diagonal is the last of a window of counters, or the first."""
        chance = random.Random(self.options.seed)
        for length, window in ((20, 28672), (127, 28672), (128, 7168), (500, 7168)):
            probe = chance.choices(range(50), k=length)
            sequences = [probe[3:], probe[:-4], probe[::-1], probe[:1]]
            for before in (window - length, window - length + 1):
                noise = chance.choices(range(40, 60), k=before)
                sequences.append(noise + probe + noise[: before % 2 * 300])
            self.create_sequences(sequences)
            found = self.assert_nearest(f"s <|> {array(probe)}", "LIMIT 4")
            self.assertEqual([int(d) + length for _, d in found.rows], [0, 0, 3, 4])
        with self.assert_sqlstate("54000"):
            self.db.run(f"SELECT id FROM t ORDER BY s <|> {array(range(501))} LIMIT 1")
        with self.assert_sqlstate("54000"):
            self.db.run("INSERT INTO t VALUES (0, array_fill(1, '{500001}'))")

    def test_text_through_writes_and_merges(self):
        self.db.run(
            f"CREATE TABLE t AS {names(1, 3000)}",
            "CREATE INDEX i ON t USING gpuagg (name gpuagg_text_sequence_ops)",
            f"INSERT INTO t {names(3001, 6000)}",
            "INSERT INTO t SELECT 0, string_agg(name, ' ') FROM t WHERE id < 400",
        )
        self.assertGreater(len(self.index_file().segments), 1)
        self.assert_nearest(f"name <|> {PROBE}")
        self.db.run("DELETE FROM t WHERE id % 3 = 1", "VACUUM (INDEX_CLEANUP ON) t")
        self.assertEqual([segment.rows for segment in self.index_file().segments], [4001])
        self.assert_nearest(f"{PROBE} <|> name", "")
        self.assert_nearest("name <|> 'olsen mari kat berg'")

    def test_order_matters(self):
        sql = "SELECT 'A red fox!' <|> 'red fox', 'fox red' <|> 'red fox'"
        self.assertEqual(self.db.rows(sql), [("-8", "-4")])
        self.assertEqual(self.db.value("SELECT '{1,NULL,2}' <|> ARRAY[1, 2]"), "-2")


class StoredFormat(SimilarityTest):
    """If one of these changes, an index that was built earlier no longer means what it did."""

    def test_segments_are_written_as_they_always_were(self):
        self.db.run(
            "CREATE TABLE t AS SELECT repeat('Ab c', n % 5) || n % 7 AS name, "
            "ARRAY[n % 3, -n, n % 3] AS numbers FROM generate_series(1, 500) n "
            "UNION ALL VALUES (NULL, NULL::int[]), ('', '{}')"
        )
        checksums = {}
        for key in STORED:
            self.db.run("DROP INDEX IF EXISTS i", f"CREATE INDEX i ON t USING gpuagg ({key})")
            file = self.index_file()
            (segment,) = file.segments
            checksums[key] = zlib.crc32(b"".join(map(file.contents, segment.image)))
        self.assertEqual(checksums, STORED, checksums)
