"""Answers that a comparison with PostgreSQL alone cannot judge, and the limits of the device."""

import itertools
import math
import random
import struct
from fractions import Fraction

from test.harness.answers import gpuagg_nodes, query_in_mode
from test.harness.case import ClusterTest, workers


def as_float4(value):
    return struct.unpack("f", struct.pack("f", value))[0]


class FloatSums(ClusterTest):
    def load(self, rows):
        self.db.run("DROP TABLE IF EXISTS t", "CREATE TABLE t (k int, x float8)")
        keys, values = (",".join(map(repr, column)) for column in zip(*rows, strict=True))
        self.db.run(
            f"INSERT INTO t SELECT unnest('{{{keys}}}'::int[]), unnest('{{{values}}}'::float8[])",
            "VACUUM ANALYZE t",
        )

    def assert_exact_sums(self, rows):
        groups = {}
        for key, value in sorted(rows):
            groups.setdefault(key, []).append(value)
        sql = "SELECT sum(x) FROM t GROUP BY k ORDER BY k"
        got = query_in_mode(self.db, "require", sql).rows
        self.offloaded_node(sql)
        want = [math.fsum(values) for values in groups.values()]
        self.assertEqual([float(text) for (text,) in got], want)

    def test_same_bits_in_every_configuration(self):
        chance = random.Random(self.options.seed)
        rows = [
            (n % chance.choice([3, 2000]), chance.uniform(-1, 1) * 10 ** chance.randint(-3, 6))
            for n in range(30_000)
        ]
        sql = (
            "SELECT k, sum(x), avg(x), sum(x::float4), avg(x::float4) FROM t GROUP BY k ORDER BY k"
        )
        answers = set()
        for count, batch in ((0, 65536), (3, 997)):
            chance.shuffle(rows)
            self.load(rows)
            for device, residency in itertools.product({"cpu", self.options.device}, ["off", "on"]):
                self.db.set(workers(count) | {"gpuagg.batch_rows": batch})
                self.db.set({"gpuagg.device": device, "gpuagg.residency": residency})
                for _ in range(2):
                    answers.add(tuple(query_in_mode(self.db, "require", sql).rows))
            self.db.set({"gpuagg.device": self.options.device})
            self.assert_exact_sums(rows)
        self.assertEqual(len(answers), 1)

    def test_cancellation_loses_nothing(self):
        rows = [(0, 1e16), (0, 1.0), (0, -1e16), (1, 0.1), (1, 0.2), (1, -0.3)] * 500
        self.load(rows)
        self.assert_exact_sums(rows)

    def test_ties_round_to_even(self):
        one, half_ulp = 1.0, 2.0**-53
        groups = [[one, half_ulp], [one, half_ulp, 2.0**-80], [one + 2 * half_ulp, half_ulp]]
        rows = [(key, value) for key, values in enumerate(groups) for value in values]
        self.load(rows)
        self.assert_exact_sums(rows)

    def test_magnitudes_far_apart(self):
        rows = [(0, 1e100), (0, 1e-100), (0, -1e100), (1, 5e-324), (1, 5e-324), (2, 1e-300)]
        self.load(rows)
        self.assert_exact_sums(rows)

    def test_float4_sum_does_not_stall(self):
        self.load([(0, 2.0**24)] + [(0, as_float4(0.1))] * 5000)
        self.db.set({"gpuagg.mode": "require"})
        want = as_float4(float(2**24 + 5000 * Fraction(as_float4(0.1))))
        self.assertEqual(as_float4(float(self.db.value("SELECT sum(x::float4) FROM t"))), want)

    def test_overflow_is_postgresqls_error(self):
        self.load([(0, 1.7e308), (0, 1.7e308), (0, -1.7e308), (1, 1.0)])
        for mode in ("off", "force"):
            with self.assert_sqlstate("22003"):
                query_in_mode(self.db, mode, "SELECT k, sum(x) FROM t GROUP BY k")


class Values(ClusterTest):
    def test_spelling_comes_from_the_group(self):
        self.db.run(
            "CREATE TABLE t (g int, n numeric, f float8, c bpchar)",
            """INSERT INTO t SELECT g, round(g, g + i % 2), CASE WHEN g % 2 = 0 THEN '-0'::float8
                ELSE 0 END, g || repeat(' ', g + i % 2)
                FROM generate_series(1, 4) g, generate_series(1, 500) i""",
            "VACUUM ANALYZE t",
        )
        stored = self.db.rows("SELECT g, n, f, c, n, f FROM t")
        spellings = {(row[0], n, text) for row in stored for n, text in enumerate(row)}
        sql = "SELECT g, n, f, c, max(n), min(f) FROM t GROUP BY g, n, f, c"
        for residency in ("off", "on"):
            self.db.set({"gpuagg.residency": residency})
            self.assert_offloads(sql, picked=range(6))
            shown = {(row[0], n, text) for row in self.db.rows(sql) for n, text in enumerate(row)}
            self.assertEqual(shown - spellings, set())

    def assert_falls_back(self, sql):
        self.assert_same_answer(sql, mode="force")
        (node,) = gpuagg_nodes(self.db.explain(sql))
        self.assertTrue(node.get("Fallback"))
        with self.assert_sqlstate("0A000"):
            query_in_mode(self.db, "require", sql)

    def test_wide_numeric_in_the_last_row_falls_back(self):
        self.db.run("CREATE TABLE t AS SELECT i % 3 k, i * 0.5 n FROM generate_series(1, 20000) i")
        sql = "SELECT k, sum(n), count(*) FROM t GROUP BY k"
        self.assert_offloads(sql)
        self.db.run("INSERT INTO t VALUES (1, 1e60)", "VACUUM t")
        for count, residency in itertools.product([0, 2], ["off", "on"]):
            self.db.set(workers(count) | {"gpuagg.batch_rows": 500, "gpuagg.residency": residency})
            self.assert_falls_back(sql)

    def test_numeric_sum_beyond_128_bits(self):
        self.db.run("CREATE TABLE t AS SELECT 9e35 + i AS n FROM generate_series(1, 2000) i")
        self.assert_same_answer("SELECT sum(n), avg(n) FROM t", mode="force")
        self.assert_same_answer("SELECT sum(n * n) FROM t", mode="force")

    def test_long_text_keys(self):
        self.db.run(
            "CREATE TABLE t AS SELECT repeat('x', 300000) || i % 3 k FROM generate_series(1, 9) i"
        )
        sql = "SELECT md5(k), count(*) FROM t GROUP BY k"
        self.assert_offloads(sql)
        self.db.run("INSERT INTO t VALUES (repeat('y', 1100000))")
        self.assert_falls_back(sql)

    def test_latin1_database(self):
        self.db.run("CREATE DATABASE latin1 ENCODING 'LATIN1' TEMPLATE template0")
        latin1 = self.connect(database="latin1")
        latin1.run(
            "CREATE EXTENSION gpuagg",
            """CREATE TABLE t AS SELECT w, w::char(6) c, i FROM generate_series(1, 300) i,
                unnest('{é,e,Ã©,ÿ,straße,""}'::text[]) w""",
            "VACUUM t",
        )
        for residency in ("off", "on"):
            latin1.set({"gpuagg.residency": residency})
            sql = "SELECT w, c, sum(i) FROM t WHERE w <> 'é' GROUP BY 1, 2 ORDER BY 1 DESC LIMIT 3"
            self.assert_offloads(sql, latin1, ordered=True)
