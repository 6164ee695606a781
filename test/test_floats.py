"""Float programs over ordinary values, which the service reduces to arithmetic without checks."""

from test.harness.case import ClusterTest


class Floats(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            "SELECT setseed(0.5)",
            """CREATE TABLE t AS SELECT i, i % 7 g, random() * 200 - 100 a,
                (i % 9 - 4) / 4.0::float8 b, random()::float4 r,
                i * 4001234567890123 % 9000000000000000000 big
                FROM generate_series(1, 2000) i""",
        )

    def test_each_row_has_the_same_bits(self):
        for value in (
            "a + b",
            "a - b * r",
            "1 - a",
            "(a + 1) - (b * 3)",
            "b * -a",
            "-b",
            "b - b",
            "a / 0.3",
            "(a * b) / -7",
            "r * r",
            "i::float8 - 7",
            "big::float8",
            "CASE WHEN a > b THEN a * b ELSE 0 END",
            "CASE WHEN b = -b THEN 1.5::float8 ELSE -2 END",
            "(b * -1 >= 0)::int + (b <> 0.25)::int * 2 + (0.5 < b)::int * 4",
        ):
            with self.subTest(value):
                self.assert_offloads(f"SELECT i, min({value})::text FROM t GROUP BY i")
                self.assert_offloads(f"SELECT i, sum({value})::text FROM t GROUP BY i")

    def test_nulls_pass_through(self):
        self.db.run(
            """CREATE TABLE u AS SELECT i, nullif(g, 3) g, CASE WHEN i % 5 > 0 THEN a END a, b,
                nullif(i % 11, 0) * 0.25 n, nullif(i % 3, 0) = 1 yes,
                timestamptz '2024-03-01' + nullif(i % 999, 0) * interval '7 h' AS at
                FROM t WHERE i <= 1000""",
            "SET timezone = 'Europe/Oslo'",
        )
        values = (
            "a * b - g", "g * 2 + i", "n * n + g", "n + 0.125", "g::numeric", "-g", "g IS NULL",
            "a + g IS NOT NULL", "coalesce(g * i, -1)", "coalesce(n, 9.99)", "g IN (1, 2)",
            "NOT yes", "yes IS NOT FALSE", "a > g", "date_trunc('day', at)",
            "CASE WHEN yes OR g > 4 AND a < 0 THEN i ELSE 0 END",
            "yes OR g > 4", "NOT (yes AND g > 4)", "g = ANY ('{}')", "coalesce(n, 0)",
            "CASE WHEN yes THEN g ELSE 0 END",
        )  # fmt: skip
        for value in values:
            with self.subTest(value):
                self.assert_offloads(f"SELECT DISTINCT i, {value} FROM u")
        for test in ("yes", "NOT yes", "g < 2 OR yes AND n > 1", "NOT (g < 2 OR a > 0)", "g <> 1"):
            with self.subTest(test):
                self.assert_offloads(
                    f"SELECT g, count(*), sum(n * g) FROM u WHERE {test} GROUP BY 1"
                )
        self.assert_offloads(
            "SELECT yes, corr(a, g), regr_sxy(i, g), stddev(a), variance(n) FROM u GROUP BY 1",
            rounded=[1, 2, 3],
        )

    def test_rounding_and_buckets_ask_the_backend_nothing(self):
        """Tenths lie on the edges of the buckets, where each version rounds in its own way."""
        self.db.run(
            "UPDATE t SET a = (i - 1000) / 10.0 WHERE i BETWEEN 800 AND 1500",
            """INSERT INTO t (i, a) SELECT -n, a FROM unnest('{NULL, -0, Infinity, -Infinity, 1e300,
                -1e-300, 0.9999999999999999, 29.999999999999996}'::float8[])
                WITH ORDINALITY e (a, n)""",
        )
        calls = ("floor(a)", "ceil(a)", "ceiling(a)", "trunc(a)", "round(a)", "sqrt(abs(a))")
        values = [f"min({call})::text" for call in calls]
        for terms in ("0, 30, 300", "0.1, 1, 9", "44.4, -11.1, 555", "-1e100, 1, 10", "0, 1, 1"):
            values.append(f"min(width_bucket(a, {terms}))")
        node = self.assert_offloads(f"SELECT i, {', '.join(values)} FROM t GROUP BY i")
        self.assertEqual(node["Mapped Values"], 0)

    def test_moments(self):
        self.db.run("ALTER TABLE t ADD p float8", "UPDATE t SET p = exp(a / 9)")
        pairs = ("a", "b"), ("p", "i"), ("r", "a * b"), ("big", "i::int8"), ("b * 0", "a")
        for x, y in pairs:
            with self.subTest(x=x, y=y):
                self.assert_offloads(
                    f"""SELECT g, corr({x}, {y}), stddev(({x})::float8)
                        FROM t WHERE a > -90 GROUP BY g""",
                    rounded=[1],
                )

    def test_errors_are_still_raised(self):
        self.db.set({"gpuagg.mode": "require"})
        for sqlstate, value in (
            ("22003", "a * 1e307"),
            ("22003", "a * 1e-200 * 1e-200"),
            ("22012", "a / b"),
            ("22012", "a / 0"),
            ("2201F", "sqrt(a)"),
            ("2201G", "width_bucket(a + 'NaN', 0, 1, 5)"),
            ("2201G", "width_bucket(a, 1, 1, 5)"),
            ("22003", "width_bucket(a, 0, 1, 2147483647)"),
        ):
            with self.assert_sqlstate(sqlstate):
                self.db.run(f"SELECT max({value}) FROM t")
