"""min and max of values that the device cannot add to a group, without sorting them all."""

from test.harness.case import ClusterTest, workers

ROWS = 20_000
ICU = 's COLLATE "und-x-icu"'


class Extremes(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            f"""CREATE TABLE t AS SELECT i, nullif(i % 7, 3) k, 'key ' || i % 3 w,
                CASE WHEN i % 11 > 0 THEN translate(md5(i::text), '123', 'AÉ_') END s,
                md5(i::text)::char(40) c, hashint4(i) * interval '1 ms' span
                FROM generate_series(1, {ROWS}) i""",
            "VACUUM ANALYZE t",
        )

    def test_device_compares_bytes(self):
        """Headers of both sizes, texts that begin others, and differences at every place."""
        self.db.run(
            """INSERT INTO t SELECT 0, 10 + n / 2, 'more', repeat('x', n / 2) || tail
                FROM generate_series(0, 280) n, unnest('{"", é, x, xa}'::text[]) tail
                WHERE n % 3 > 0 OR tail > ''""",
            "INSERT INTO t VALUES (0, -1, 'none', NULL)",
            "CREATE TABLE d AS SELECT i k, 'label ' || i % 4 label FROM generate_series(0, 4) i",
        )
        for sql in (
            "SELECT k, min(s), max(s) FROM t GROUP BY 1",
            "SELECT min(s), max(s) FILTER (WHERE k = 2) FROM t WHERE i % 2 = 0",
            "SELECT min(s), max(s) FROM t WHERE i < 0",
            "SELECT k, w, min(s), max(w) FROM t GROUP BY CUBE (1, 2)",
            "SELECT i / 2, max(s) FROM t GROUP BY 1",
            "SELECT w, min(label), max(s) FROM t LEFT JOIN d USING (k) GROUP BY 1",
        ):
            with self.subTest(sql):
                node = self.assert_offloads(sql)
                self.assertEqual(node["Sorted Rows"] + node["Remembered Values"], 0)

    def test_both_orders_of_one_column(self):
        self.assert_offloads(
            f"SELECT k, min(s), min({ICU}), percentile_disc(0.5) WITHIN GROUP (ORDER BY s), max(s) "
            "FROM t GROUP BY 1"
        )

    def assert_sifts(self, sql, calls=1):
        """Each value is asked about once for each aggregate, and few again to be ranked."""
        self.assert_same_answer(sql)
        node = self.offloaded_node(sql)
        self.assertIn(node["Mapped Values"], range(calls * ROWS // 4, calls * ROWS * 11 // 10), sql)
        self.assertLess(node["Remembered Values"], ROWS // 10, sql)

    def test_backend_sifts_the_rest(self):
        self.assert_sifts(f"SELECT k, w, min({ICU}), max({ICU}) FROM t GROUP BY 1, 2", 2)
        self.assert_sifts(f"SELECT max({ICU}) FILTER (WHERE i % 2 = 0) FROM t")
        self.assert_sifts(f"SELECT k * 0.5, w, max({ICU}) FROM t GROUP BY ROLLUP (1, 2)")
        self.assert_sifts("SELECT k, min(c), max(span) FROM t GROUP BY 1", 2)
        self.db.set(workers(2) | {"gpuagg.batch_rows": 2000, "gpuagg.residency": "off"})
        self.assert_sifts(f"SELECT w, min({ICU}) FROM t GROUP BY 1")

    def test_each_run_sifts_afresh(self):
        self.assert_offloads(
            f"""SELECT n, (SELECT min({ICU}) FROM t WHERE abs(i - n * 1000) > 5000 OR i = n)
                FROM generate_series(1, 20, 4) n"""
        )

    def test_values_that_repeat_are_ranked(self):
        sql = 'SELECT i / 10, min(w COLLATE "und-x-icu") FROM t GROUP BY 1'
        self.assertEqual(self.assert_offloads(sql)["Remembered Values"], 3)

    def test_text_with_no_collation_is_left_to_postgres(self):
        """It raises an error only for a group that has two values."""
        self.db.run(f'CREATE TABLE u AS SELECT i, w COLLATE "C" w, {ICU} s FROM t', "ANALYZE u")
        self.assert_same_answer("SELECT i, min(w || s) FROM u GROUP BY 1", mode="force")
        self.assert_same_answer("SELECT max(w || s) FROM u WHERE abs(i) < 0", mode="force")
        with self.assert_sqlstate("42P22"):
            self.db.run("SELECT max(w || s) FROM u")
