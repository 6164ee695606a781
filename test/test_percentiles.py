"""Ordered aggregates of large groups, for which the device sorts only a shortlist of the rows."""

from test.harness.case import ClusterTest

ROWS = 30_000
PERCENTILE = "percentile_{}({}) WITHIN GROUP (ORDER BY {})"


class Percentiles(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            "SELECT setseed(0.25)",
            f"""CREATE TABLE t AS SELECT i, i % 24 g, i / 1000 run, random() - 0.5 f,
                floor(random() * 1e6)::int n FROM generate_series(1, {ROWS}) i""",
            "VACUUM ANALYZE t",
        )

    def sorted_rows(self, aggregate, key="g", where="true"):
        sql = f"SELECT {key}, {aggregate} FROM t WHERE {where} GROUP BY 1"
        return self.assert_offloads(sql, picked=[1])["Sorted Rows"]

    def test_few_rows_are_sorted(self):
        for value in ("f", "f DESC", "n", "n DESC", "n * 0.01", "md5(i::text)", "g * 1e7 + f"):
            for fraction in ("0.5", "ARRAY[0, 0.25, NULL, 0.999, 1]"):
                with self.subTest(value=value, fraction=fraction):
                    aggregate = PERCENTILE.format("disc", fraction, value)
                    self.assertLess(self.sorted_rows(aggregate), ROWS / 4)

    def test_each_aggregate(self):
        for aggregate in (
            PERCENTILE.format("cont", "0.5", "f"),
            PERCENTILE.format("cont", "ARRAY[0.1, 0.9]", "n DESC"),
            PERCENTILE.format("cont", "0.37", "n * interval '1 s'"),
            PERCENTILE.format("cont", "NULL::float8", "f"),
            "gpu_top_k(n, 9)",
            "min(md5(i::text)) || max(md5(i::text))",
        ):
            with self.subTest(aggregate):
                self.assertLess(self.sorted_rows(aggregate), ROWS / 4)

    def test_each_kind_of_group(self):
        median = PERCENTILE.format("cont", "0.5", "f + run")
        for key in ("run", "i < 0", "i % 40 * 1e15::int8", "CASE WHEN g = 0 THEN i % 4800 END"):
            with self.subTest(key):
                self.assertLess(self.sorted_rows(median, key), ROWS / 2)
        self.assertLess(self.sorted_rows(median, where="n < 500000"), ROWS / 8)
        self.assert_offloads(f"SELECT g, run % 2, {median} FROM t GROUP BY CUBE (1, 2)")

    def test_more_bins_than_local_memory_holds(self):
        rows = 1_100_000 if self.options.device == "cpu" else 250_000
        self.db.run(f"INSERT INTO t SELECT i, 0, 0, random() FROM generate_series(1, {rows}) i")
        median = PERCENTILE.format("cont", "0.5", "f")
        self.assertLess(self.sorted_rows(median, f"i % {rows // 100}"), rows / 4)

    def test_values_that_bins_cannot_spread(self):
        for value in (
            "n % 3",
            "7::float8",
            "nullif(g % 2, 0) * f",
            "CASE WHEN i < 0 THEN f END",
            "exp(f * 1400)",
            "f * 1e308 * 3",
            "f * 1e-300",
            "9223372036854775807 - n % 999",
            "(ARRAY['NaN', 'Infinity', '-Infinity', '-0', 0, f]::float8[])[n % 6 + 1]",
        ):
            for direction in ("ASC", "DESC"):
                with self.subTest(value=value, direction=direction):
                    fractions = "ARRAY[0, 0.2, 0.5, 0.7, 0.9, 1]"
                    self.sorted_rows(PERCENTILE.format("disc", fractions, f"{value} {direction}"))

    def test_modes_and_small_groups_sort_every_row(self):
        median = PERCENTILE.format("cont", "0.5", "n - 500000")
        self.assertEqual(self.sorted_rows(median, "i / 3"), ROWS)
        self.db.set({"gpuagg.batch_rows": 4096})
        both = self.sorted_rows(f"mode() WITHIN GROUP (ORDER BY n % 50), {median}")
        self.assertIn(both, range(ROWS + 1, ROWS * 5 // 4))
