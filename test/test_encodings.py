"""Grouping text in databases of other encodings and collations."""

from test.harness.case import ClusterTest

WORDS = "'adler', 'Zorn', 'Émile', 'émile', 'ADLER', 'straße', 'ÿ', '', 'a b', 'é', NULL"
QUERIES = [
    "SELECT w, c, count(*), count(DISTINCT v) FROM t GROUP BY 1, 2",
    'SELECT k, min(w), max(w), min(c), max(v COLLATE "C") FROM t GROUP BY 1',
    "SELECT percentile_disc(0.4) WITHIN GROUP (ORDER BY w DESC), gpu_top_k(v, 3) FROM t",
    "SELECT upper(w), length(c), sum(k) FROM t WHERE w ILIKE '%é%' OR w < 'b' GROUP BY 1, 2",
    "SELECT count(*) FROM t WHERE c IN ('é', 'Émile ') AND w <> 'ÿ'",
    "SELECT a.w, count(*) FROM t a JOIN t b ON a.w = b.v AND a.c = b.c WHERE a.k = 1 GROUP BY 1",
    "SELECT w, count(*) FROM t GROUP BY 1 ORDER BY 1 DESC LIMIT 3",
]
FOLDED = [
    "SELECT k, count(*) FROM t WHERE w = 'ADLER' COLLATE folded GROUP BY 1",
    'SELECT k, lower(max(w COLLATE folded) COLLATE "und-x-icu") FROM t GROUP BY 1',
    "SELECT count(*) FROM t a JOIN t b ON a.w = b.v COLLATE folded WHERE a.k = 1",
]


class Encodings(ClusterTest):
    def check_database(self, options, has_icu=True):
        self.db.run(
            "DROP DATABASE IF EXISTS other WITH (FORCE)",
            f"CREATE DATABASE other TEMPLATE template0 {options}",
        )
        other = self.connect(database="other")
        other.run(
            "CREATE EXTENSION gpuagg",
            f"""CREATE TABLE t AS SELECT i % 4 k, w, w::varchar(9) v, w::char(8) c
                FROM generate_series(1, 500) i,
                    LATERAL (SELECT (ARRAY[{WORDS}])[1 + i % 11] w) s""",
            "VACUUM ANALYZE t",
        )
        if has_icu:
            other.run(
                "CREATE COLLATION folded "
                "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
            )
        for sql in QUERIES + FOLDED * has_icu:
            with self.subTest(sql):
                self.assert_offloads(sql, other)

    def test_utf8_with_libc(self):
        self.check_database("ENCODING UTF8 LOCALE 'C.UTF-8'")

    def test_utf8_with_icu(self):
        self.check_database("ENCODING UTF8 LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'sv'")

    def test_latin1(self):
        self.check_database("ENCODING LATIN1 LOCALE 'C'")

    def test_latin1_with_icu(self):
        self.check_database("ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'de'")

    def test_sql_ascii(self):
        self.check_database("ENCODING SQL_ASCII LOCALE 'C'", has_icu=False)
