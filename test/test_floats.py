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
        ):
            with self.assert_sqlstate(sqlstate):
                self.db.run(f"SELECT max({value}) FROM t")
