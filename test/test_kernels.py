"""Key distributions and result shapes that each take their own path on the device."""

from test.harness.answers import query_in_mode
from test.harness.case import ClusterTest

AGGREGATES = "count(*), count(v), sum(v), min(v), max(f), sum(f), avg(n)"


class Kernels(ClusterTest):
    def check(self, keys, groups):
        """Groups 40,000 rows by expressions of the row number i: streamed, resident, growing."""
        names = ", ".join(f"k{n}" for n in range(len(keys)))
        self.db.run(
            f"""CREATE TABLE t ({names}, v, f, n) AS
                SELECT {", ".join(keys)}, nullif(i % 1000, 3), (i % 64 / 8.0)::float8, i * 0.01
                FROM generate_series(0, 39999) i""",
            "VACUUM ANALYZE t",
        )
        sql = f"SELECT {names}, {AGGREGATES} FROM t GROUP BY {names}"
        for residency, initial in (("off", 0), ("off", 1), ("on", 0)):
            self.db.set({"gpuagg.residency": residency, "gpuagg.initial_groups": initial})
            self.db.set({"gpuagg.batch_rows": 9000})
            node = self.assert_offloads(sql)
            self.assertEqual(node["Groups"], groups)
            self.assertEqual(node["Resident Rows" if residency == "on" else "Streamed Rows"], 40000)

    def test_one_group(self):
        self.check(["7"], 1)

    def test_few_dense_groups(self):
        self.check(["i % 100"], 100)

    def test_more_groups_than_shared_memory_holds(self):
        self.check(["i % 9000"], 9000)

    def test_hot_key_among_many(self):
        self.check(["CASE WHEN i % 10 = 0 THEN i * 50021::int8 ELSE -1 END"], 4001)

    def test_keys_that_differ_only_in_high_bits(self):
        self.check(["(i % 5000)::int8 << 50"], 5000)

    def test_packed_keys_with_nulls(self):
        self.check(["nullif(i % 7, 0)", "(i % 11 - 1)::int2", "i % 2 = 0"], 154)

    def test_unique_wide_keys(self):
        self.check(["md5(i::text)::uuid", "i::int8 * i", "'row ' || i"], 40000)

    def test_text_keys(self):
        self.check(["repeat('ab', i % 20) || i % 3000"], 3000)

    def test_table_grows_from_a_low_estimate(self):
        self.db.run("CREATE TABLE t AS SELECT i::int8 * i k FROM generate_series(1, 40000) i")
        self.db.set({"gpuagg.initial_groups": 1, "gpuagg.batch_rows": 1000})
        node = self.assert_offloads("SELECT k, count(*) FROM t GROUP BY k")
        self.assertGreater(node["Table Growths"], 0)
        self.assertGreaterEqual(node["Batches"], 40)


class TopN(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            """CREATE TABLE t AS SELECT nullif(i % 2000, 5) k, CASE WHEN i % 2000 > 3 THEN
                i % 2000 / 4 END v,
                (chr(65 + i % 26 + i % 2 * 32) || i % 2000) COLLATE "und-x-icu" w
                FROM generate_series(1, 6000) i""",
            "VACUUM ANALYZE t",
        )

    def test_device_returns_few_groups(self):
        for order in ("DESC", "DESC NULLS LAST", "ASC", "ASC NULLS FIRST"):
            sql = f"SELECT k, sum(v) FROM t GROUP BY k ORDER BY 2 {order}, 1 LIMIT 7 OFFSET 3"
            node = self.assert_offloads(sql, ordered=True)
            self.assertIn("Top N", node)
            self.assertEqual(node["Groups"], 2000)
            self.assertLess(node["Returned Groups"], 1000)

    def test_with_ties(self):
        sql = "SELECT k, max(v) FROM t GROUP BY k ORDER BY 2 DESC NULLS LAST FETCH FIRST 5 ROWS"
        self.assert_offloads(f"{sql} WITH TIES")
        self.assertEqual(len(self.db.rows(f"{sql} WITH TIES")), 8)

    def test_every_group_ties(self):
        sql = "SELECT k, count(*) FROM t GROUP BY k ORDER BY 2 DESC, 1 DESC LIMIT 3"
        self.assert_offloads(sql, ordered=True)

    def test_collated_order(self):
        for order in ("w", "w DESC", "count(*) DESC, w", 'w COLLATE "C"'):
            sql = f"SELECT w, count(*) FROM t GROUP BY w ORDER BY {order} LIMIT 9"
            self.assert_offloads(sql, ordered=True)

    def test_exact_average_on_the_device(self):
        self.db.run(
            """CREATE TABLE m AS SELECT i % 4000 k, hashint4(i) >> i % 4000 % 32 n,
                    round(hashint4(i) * 10::numeric ^ (i % 4000 % 29 - 20), i % 4000 % 17) d
                FROM generate_series(1, 30000) i"""
        )
        self.assert_offloads("SELECT k, avg(n), avg(d), avg(n::int8 << 30) FROM m GROUP BY k")
        node = self.assert_offloads(
            "SELECT k, avg(d) FROM m GROUP BY k HAVING avg(n) > 0.5 ORDER BY 2 DESC, k LIMIT 5",
            ordered=True,
        )
        self.assertIn("Device Having", node)
        self.assertLess(node["Returned Groups"], 50)

    def test_text_in_byte_order(self):
        self.db.run(
            """CREATE TABLE m AS SELECT i % 3 k, nullif(repeat('é', i % 5 * 30) || i % 2000, '5')
                    COLLATE "und-x-icu" w FROM generate_series(1, 12000) i"""
        )
        for order in ("", "DESC", "NULLS FIRST", "DESC NULLS LAST"):
            node = self.assert_offloads(
                f"""SELECT w, k, count(*) FROM m GROUP BY w, k
                    ORDER BY w COLLATE "C" {order}, k DESC LIMIT 7 OFFSET 3""",
                ordered=True,
            )
            self.assertLessEqual(node["Returned Groups"], 20)

    def test_having_on_the_device(self):
        node = self.assert_offloads("SELECT k, sum(v) FROM t GROUP BY k HAVING sum(v) > 1490")
        self.assertIn("Device Having", node)
        self.assertEqual(node["Returned Groups"], 12)

    def test_limit_counts_rows_after_what_postgresql_filters(self):
        for sql in (
            "SELECT k, sum(v) FROM t GROUP BY k HAVING sum(v)::text LIKE '3%' ORDER BY 2 DESC, 1",
            "SELECT DISTINCT sum(v) FROM t GROUP BY k ORDER BY 1 DESC",
            "SELECT k, sum(v), count(*) OVER () FROM t GROUP BY k ORDER BY 2 DESC, 1",
            "SELECT k, generate_series(1, k % 2) FROM t GROUP BY k ORDER BY 1",
        ):
            self.assert_offloads(f"{sql} LIMIT 6", ordered=True)

    def test_limit_as_a_parameter(self):
        self.db.set({"plan_cache_mode": "force_generic_plan"})
        sql = "SELECT k, sum(v) FROM t GROUP BY k ORDER BY 2 DESC, 1 LIMIT {} OFFSET {}"
        self.db.run(f"PREPARE page(int8, int8) AS {sql.format('$1', '$2')}")
        for bounds in ((3, 0), (500, 900), (0, 0), ("NULL", 1990), (2**63 - 1, 1995)):
            want = query_in_mode(self.db, "off", sql.format(*bounds))
            got = query_in_mode(self.db, "require", "EXECUTE page({}, {})".format(*bounds))
            self.assertEqual(got.rows, want.rows)
        self.offloaded_node("EXECUTE page(3, 0)")
