"""Key distributions and result shapes that each take their own path on the device."""

import itertools

from test.harness.answers import difference, query_in_mode
from test.harness.case import PROBES, STRATEGIES, ClusterTest
from test.harness.install import CORES

# The second needs no count of rows.
AGGREGATES = ["count(*), count(v), sum(v), min(v), max(f), sum(f), avg(n)", "sum(n), max(n)"]

# gpuagg.residency and gpuagg.initial_groups
FEEDS = [("off", 0), ("off", 1), ("on", 0), ("on", 1), ("on", 0)]


class Kernels(ClusterTest):
    def check(self, keys, groups, dense=False):
        """Groups 20,000 rows by expressions of the row number i, in every way that there is."""
        names = ", ".join(f"k{n}" for n in range(len(keys)))
        self.db.run(
            f"""CREATE TABLE t ({names}, v, f, n) AS
                SELECT {", ".join(keys)}, nullif(i % 1000, 3), (i % 64 / 8.0)::float8, i * 0.01
                FROM generate_series(0, 19999) i""",
            "VACUUM ANALYZE t",
        )
        queries = [f"SELECT {names}, {each} FROM t GROUP BY {names}" for each in AGGREGATES]
        wanted = {sql: query_in_mode(self.db, "off", sql) for sql in queries}
        others = zip(itertools.cycle(PROBES), itertools.cycle(FEEDS))
        for sql, strategy in itertools.product(queries, ["auto", *STRATEGIES]):
            probe, (residency, initial) = next(others)
            settings = {"strategy": strategy, "probe": probe, "batch_rows": 4500}
            settings |= {"residency": residency, "initial_groups": initial}
            self.db.set({f"gpuagg.{name}": value for name, value in settings.items()})
            with self.subTest(sql=sql, **settings):
                self.assertIsNone(difference(wanted[sql], query_in_mode(self.db, "require", sql)))
                node = self.offloaded_node(sql)
                self.assertEqual(node["Groups"], groups)
                self.assertEqual(node["Resident Rows"] + node["Streamed Rows"], 20000)
                self.assertEqual(node["Resident Rows"] > 0, residency == "on")
                if strategy != "auto" and (dense or strategy != "direct") and groups > 1:
                    self.assertEqual(node["Strategy"], STRATEGIES[strategy])
                if strategy == "hash" and groups > 1:
                    self.assertEqual(node["Probe"], PROBES[probe])

    def test_one_group(self):
        self.check(["7"], 1)

    def test_few_dense_groups(self):
        self.check(["i % 100"], 100, dense=True)

    def test_more_groups_than_shared_memory_holds(self):
        self.check(["i % 9000"], 9000, dense=True)

    def test_hot_key_among_many(self):
        self.check(["CASE WHEN i % 10 = 0 THEN i * 50021::int8 ELSE -1 END"], 2001)

    def test_keys_that_differ_only_in_high_bits(self):
        self.check(["(i % 5000)::int8 << 50"], 5000)

    def test_every_64_bit_key(self):
        self.check(
            ["CASE WHEN i % 7 < 4 THEN i % 7 - 2 ELSE hashint8extended(i % 700, 1) END"], 304
        )

    def test_two_words_with_zeros_and_nulls(self):
        wide = "CASE WHEN i % 9 < 4 THEN nullif(i % 9 - 1, 2) ELSE hashint8extended(i % 9, 1) END"
        self.check([wide, "i % 50", wide.replace("9", "7")], 3150)

    def test_float_keys(self):
        self.check(["(i % 900 - 450) / 7::float8"], 900)

    def test_float_keys_whose_later_rows_have_negative_zeros_and_nans(self):
        late = "(ARRAY['-0', 'NaN']::float8[])[i % 2 + 1]"
        self.db.run(
            f"""CREATE TABLE t AS SELECT CASE WHEN i > 15000 AND i % 7 = 0 THEN {late}
                ELSE i % 900 / 7::float8 END k, i FROM generate_series(0, 19999) i"""
        )
        self.db.set({"gpuagg.batch_rows": 4500})
        node = self.assert_offloads("SELECT count(*), sum(i) FROM t GROUP BY k")
        self.assertEqual(node["Groups"], 901)

    def test_rows_in_order_of_key(self):
        self.check(["i / 150 * 1000003::int8"], 134)

    def test_packed_keys_with_nulls(self):
        self.check(["nullif(i % 7, 0)", "(i % 11 - 1)::int2", "i % 2 = 0"], 154, dense=True)

    def test_unique_wide_keys(self):
        self.check(["md5(i::text)::uuid", "i::int8 * i", "'row ' || i"], 20000)

    def test_text_keys(self):
        self.check(["repeat('ab', i % 20) || i % 3000"], 3000)

    def test_extremes_of_mixed_scales_survive_growth(self):
        """A launch that runs out of room can leave groups that have no rows yet."""
        self.db.run(
            """CREATE TABLE t AS SELECT i % 30000 / 3 * 1000003::int8 k,
                round(5 + i * 0.25, 1 + i % 2) n FROM generate_series(1, 60000) i""",
            "VACUUM ANALYZE t",
        )
        self.db.set({"gpuagg.strategy": "hash", "gpuagg.initial_groups": 1})
        node = self.assert_offloads("SELECT k, min(n), max(n) FROM t GROUP BY k")
        self.assertGreater(node["Table Growths"], 0)

    def test_table_grows_from_a_low_estimate(self):
        self.db.run("CREATE TABLE t AS SELECT i::int8 * i k FROM generate_series(1, 40000) i")
        self.db.set({"gpuagg.initial_groups": 1, "gpuagg.batch_rows": 1000})
        node = self.assert_offloads("SELECT k, count(*) FROM t GROUP BY k")
        self.assertGreater(node["Table Growths"], 0)
        self.assertGreaterEqual(node["Batches"], 40)


class Slices(ClusterTest):
    """Tables with about as many groups as rows, which are built a slice at a time."""

    def check(self, *keys):
        names = ", ".join(f"k{n}" for n in range(len(keys)))
        self.db.run(
            f"""CREATE TABLE t ({names}, v, f) AS
                SELECT {", ".join(keys)}, nullif(i % 1000 - 500, 3) << 22, (i % 64 / 8.0)::float8
                FROM generate_series(0::int8, 119999) i""",
            "VACUUM ANALYZE t",
        )
        self.db.set({"gpuagg.strategy": "partition", "gpuagg.batch_rows": 60000})

        # Streamed rows come in two rounds, and the second finds the slices of the first.
        for residency, results in (("off", "count(v), min(v), sum(f)"), ("on", "sum(f), max(f)")):
            self.db.set({"gpuagg.residency": residency})
            node = self.assert_offloads(f"SELECT {names}, {results} FROM t GROUP BY {names}")
            self.assertGreater(node["Table Slices"], 0)

    def test_dense_keys(self):
        self.check("nullif(i * 7 % 70001, 5)")

    def test_any_64_bit_key_and_a_hot_one(self):
        self.check(
            "CASE WHEN i % 4 = 0 THEN 0 WHEN i < 9 THEN -1 ELSE hashint8extended(i % 99991, 1) END"
        )

    def test_two_words(self):
        self.check(
            "nullif(hashint8extended(i % 90001, 1), hashint8extended(7, 1))", "i % 90001 % 3"
        )


class Strategies(ClusterTest):
    """What is chosen from the data, when the planner's estimate is right and when it is not."""

    def strategy(self, key, believed):
        cpu = self.options.device == "cpu"
        self.db.run(
            f"""CREATE TABLE t AS SELECT {key} k, i % 9 v
                FROM generate_series(1::int8, {max(CORES << 15, 1 << 19) if cpu else 7 << 20}) i""",
            f"ALTER TABLE t ALTER k SET (n_distinct = {believed})",
            "VACUUM ANALYZE t",
            "SELECT gpuagg_prewarm('t')",
        )
        sql = "SELECT k, sum(v), count(*) FROM t GROUP BY k ORDER BY 2 DESC, 1 LIMIT 20"
        return self.assert_offloads(sql, ordered=True)

    def test_many_groups_are_partitioned(self):
        node = self.strategy("hashint8(i % 100000)", 100000)
        self.assertEqual((node["Strategy"], node["Table Growths"]), (STRATEGIES["partition"], 0))

    def test_changes_course_when_there_are_far_more(self):
        node = self.strategy("hashint8(i % 100000)", 10)
        self.assertEqual((node["Strategy"], node["Table Growths"]), (STRATEGIES["partition"], 1))

    def test_changes_course_when_there_are_far_fewer(self):
        node = self.strategy("hashint8(i % 100)", 100000)
        self.assertEqual(node["Strategy"], STRATEGIES["shared"])

    def test_rows_in_order_are_not_partitioned(self):
        node = self.strategy("hashint8(i / 11)", 60000)
        self.assertEqual(node["Strategy"], STRATEGIES["shared"])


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
