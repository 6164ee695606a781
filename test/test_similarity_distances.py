"""The distance operators: text against pg_trgm's, and arrays against Python's sets."""

import random
import struct

from test.harness.install import pg_major
from test.harness.similarity import SimilarityTest

# Each has letters whose case, width or class depends on the locale.
ALPHABETS = [
    "abcABC019",
    "aeéèÉÈßñÑÿøØµª",
    "iIıİsSşŞkK",  # noqa: RUF001
    "οΟδΔσςΣάΆΐ",
    "мМоОсСкКёЁ",
    "東京都とうトウｱ々",
    "서울특별시한",
    "مرحبا٣ـשלום",
    "नमस्तेกรุง๓",
    "IiJjĮįÌ\u0300\u0301\u0307",
    "ǅǄǆẞȺⱥ\u212aﬁⅧ²",
    "𐐀𐐨𝒜😀a\u200d",
]
SEPARATORS = "   _-'.\t\u00a0\u3000"


def icu(locale):
    return f"LOCALE_PROVIDER icu ICU_LOCALE '{locale}'"


# An encoding, Python's name for it, and a locale.
DATABASES = [
    ("UTF8", "utf8", "LOCALE 'C'"),
    ("UTF8", "utf8", "LOCALE 'C.UTF-8'"),
    ("UTF8", "utf8", f"LOCALE 'C' {icu('tr')}"),
    *(("UTF8", "utf8", f"LOCALE 'C.UTF-8' {icu(name)}") for name in ("en", "tr", "lt")),
    ("LATIN1", "latin1", "LOCALE 'C'"),
    ("LATIN5", "iso8859_9", f"LOCALE 'C' {icu('tr')}"),
    ("EUC_KR", "ascii", "LOCALE 'C'"),
    ("EUC_JP", "shift_jis", "LOCALE 'C'"),
    ("SQL_ASCII", "utf8", "LOCALE 'C'"),
]
if pg_major() >= 17:
    BUILTIN = "PG_UNICODE_FAST" if pg_major() >= 18 else "C.UTF-8"
    DATABASES.append(
        ("UTF8", "utf8", f"LOCALE 'C.UTF-8' LOCALE_PROVIDER builtin BUILTIN_LOCALE '{BUILTIN}'")
    )

ELEMENTS = {
    "int2": [0, 1, -1, 2, 255, 256, 2**15 - 1, -(2**15)],
    "int4": [0, 1, -1, 2**16, 2**24, 2**24 + 1, 2**31 - 1, -(2**31)],
    "int8": [0, 1, -1, 2**32, 2**32 + 1, 2**32 - 1, 2**63 - 1, -(2**63)],
    "text": ["", " ", "a", "A", "a ", "é", "NULL", "x" * 3000],
}


def quoted(value):
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def float4(number):
    return struct.unpack("f", struct.pack("f", number))[0]


class Distances(SimilarityTest):
    def texts(self, codec):
        chance = random.Random(self.options.seed)
        for alphabet in ALPHABETS:
            letters = (alphabet * 4 + SEPARATORS + "ab").encode(codec, "ignore").decode(codec)
            for length in (0, 1, 2, 3, 5, 5, 8, 8, 13, 47, 48, 200):
                yield "".join(chance.choices(letters, k=length))

    def test_text_equals_pg_trgm(self):
        for number, (encoding, codec, locale) in enumerate(DATABASES):
            with self.subTest(encoding=encoding, locale=locale):
                self.db.run(
                    f"CREATE DATABASE d{number} TEMPLATE template0 ENCODING '{encoding}' {locale}"
                )
                self.compare_with_pg_trgm(self.connect(database=f"d{number}"), codec)

    def compare_with_pg_trgm(self, session, codec):
        texts = list(self.texts(codec))
        session.run(
            "CREATE EXTENSION gpuagg_trgm CASCADE",
            "CREATE TABLE t AS SELECT id, name "
            f"FROM unnest(ARRAY[{', '.join(map(quoted, texts))}]) WITH ORDINALITY u(name, id)",
            "CREATE INDEX ON t USING gpuagg (name gpuagg_trgm_ops)",
        )
        pairs = """
            SELECT a.name, b.name, a.name <~> b.name ours, a.name <-> b.name theirs
            FROM t a JOIN t b ON b.id BETWEEN a.id AND a.id + 24
        """
        self.assertGreater(len(session.rows(f"SELECT DISTINCT theirs FROM ({pairs}) p")), 50)
        wrong = f"SELECT * FROM ({pairs}) p WHERE float4send(ours) <> float4send(theirs) LIMIT 3"
        self.assertEqual(session.rows(wrong), [])
        probe = quoted(" ".join(texts[7::12]))
        self.assert_nearest(f"name <-> {probe}", "", session=session)

    def test_text_with_more_trigrams_than_are_sorted_at_once(self):
        words = "SELECT string_agg(md5(g::text) || 'É', ' ') FROM generate_series"
        sql = f"SELECT a <~> b, a <-> b FROM ({words}(1, 9000) g) a(a), ({words}(1, 40) g) b(b)"
        ((ours, theirs),) = self.db.rows(sql)
        self.assertEqual(ours, theirs)
        self.assertLess(float(ours), 1)

    def test_overlap_counts_pg_trgm_s_trigrams(self):
        self.create_table(300)
        shared = "SELECT unnest(show_trgm(name)) INTERSECT SELECT unnest(show_trgm('mari olsen'))"
        self.assertEqual(
            self.db.rows("SELECT name <#> 'mari olsen' FROM t WHERE name IS NOT NULL"),
            self.db.rows(f"SELECT -cardinality(ARRAY({shared})) FROM t WHERE name IS NOT NULL"),
        )

    def test_arrays_are_sets(self):
        chance = random.Random(self.options.seed)
        for element_type, elements in ELEMENTS.items():
            arrays = [chance.choices([*elements, None], k=n % 10) for n in range(30)]
            rows = ", ".join(
                f"({n}, ARRAY[{', '.join(map(quoted, array))}]::{element_type}[])"
                for n, array in enumerate(arrays)
            )
            self.db.run(
                "DROP TABLE IF EXISTS t",
                f"CREATE TABLE t (id, tags) AS VALUES {rows}",
                "CREATE INDEX ON t USING gpuagg (tags)",
                "INSERT INTO t TABLE t",
            )
            sql = "SELECT a.id, b.id, a.tags <~> b.tags, a.tags <#> b.tags FROM t a, t b"
            for left, right, jaccard, overlap in self.db.rows(sql):
                a, b = (set(arrays[int(n)]) - {None} for n in (left, right))
                similarity = float4(len(a & b) / max(len(a | b), 1))
                self.assertEqual(float4(float(jaccard)), float4(1 - similarity), (a, b))
                self.assertEqual(overlap, str(-len(a & b)), (a, b))
            for element in elements:
                self.assert_nearest(f"tags <~> ARRAY[{quoted(element)}]::{element_type}[]", "")

    def test_text_elements_follow_the_collation(self):
        self.db.run(
            "CREATE COLLATION loose "
            "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
            "CREATE TABLE t (id int, tags text[] COLLATE loose)",
            "INSERT INTO t VALUES (1, '{plate}'), (2, '{PATE,pâté}'), (3, '{pate,pie}')",
            "CREATE INDEX i ON t USING gpuagg (tags)",
        )
        found = self.assert_nearest("tags <~> '{pate}'")
        self.assertEqual(found.rows, [("2", "0"), ("3", "0.5"), ("1", "1")])
        found = self.assert_nearest("tags <~> '{pate}' COLLATE \"C\"", "LIMIT 1", sides=[])
        self.assertEqual(found.rows, [("3", "0.5")])
