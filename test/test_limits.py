"""Each limit in the docs: at it, just past it and far past it, with memory and time capped."""

import enum

from test.directed import has_child_plan
from test.harness.answers import gpuagg_nodes, query_in_mode
from test.harness.case import ClusterTest
from test.harness.process import memory_bytes, set_limit
from test.harness.similarity import SIDES, use_index

SPARE_BYTES = 2**30
COLUMNS = 300

Share = enum.IntEnum("Share", "NONE OVER_A_PLAN WITH_FUNCTIONS ALL")


def joined(template, count, separator=", "):
    return separator.join(template.format(n) for n in range(1, count + 1))


def nested(depth):
    return f"SELECT sum({'v - (' * (depth - 1)}v{')' * (depth - 1)}) FROM t"


def results(count):
    aggregates = (f"{('sum', 'min', 'max')[n % 3]}(c{n // 3 + 1})" for n in range(count))
    return f"SELECT {', '.join(aggregates)} FROM t"


def percentiles(count):
    shares = ",".join(str(n / count) for n in range(count))
    return f"SELECT percentile_disc('{{{shares}}}'::float8[]) WITHIN GROUP (ORDER BY v) FROM t"


def modes(count):
    return f"SELECT {joined('mode() WITHIN GROUP (ORDER BY c{})', count)} FROM t"


def sets(count):
    keys = ", ".join("(k)" if n % 2 else "(v)" for n in range(count))
    return f"SELECT count(*) FROM t GROUP BY GROUPING SETS ({keys})"


def chain(tables):
    joins = " ".join(f"JOIN narrow t{n} ON t{n}.v = t{n - 1}.v" for n in range(1, tables))
    return f"SELECT count(*) FROM narrow t0 {joins}"


def wide_join(keys):
    return f"SELECT count(b.v) FROM t a LEFT JOIN t b ON {joined('a.c{0} = b.c{0}', keys, ' AND ')}"


# The most that the device takes whole, a count far past it, and the query for a count.
PLANS = {
    "keys": (32, COLUMNS, lambda n: f"SELECT count(*) FROM t GROUP BY {joined('c{}', n)}"),
    "grouping sets": (256, 4096, sets),
    "columns": (64, COLUMNS, lambda n: f"SELECT sum({joined('c{}', n, ' + ')}) FROM t"),
    "arguments": (96, 1600, lambda n: f"SELECT {joined('sum(v + {})', n)} FROM t"),
    "results": (160, 900, results),
    "nesting": (12, 600, nested),
    "steps": (512, 2000, lambda n: f"SELECT sum({joined('v', n, ' + ')}) FROM t"),
    "constants": (256, 2000, lambda n: f"SELECT sum(v + {joined('{}', n, ' + ')}) FROM t"),
    "tables": (16, 60, chain),
    "join keys": (8, COLUMNS, wide_join),
    "function inputs": (8, 100, lambda n: f"SELECT sum(num_nulls({joined('c{}', n)})) FROM t"),
    "sorted arguments": (16, COLUMNS, modes),
    "percentiles": (128, 100000, percentiles),
    "k": (128, 10000, lambda n: f"SELECT gpu_top_k(v, {n}) FROM t"),
}


class LimitTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.set({"statement_timeout": "30s"})
        # AddressSanitizer and CUDA both map far more than they use.
        if not self.cluster.installation.sanitizer_variables:
            for pid in [self.db.pid, *[self.service_pid()] * (self.options.device == "cpu")]:
                set_limit(pid, "data", memory_bytes(pid, "VmData") + SPARE_BYTES)


class GroupingLimits(LimitTest):
    def share(self, sql):
        """Checks the answer, and returns how much of the work the device did."""
        self.assert_same_answer(sql, mode="force")
        nodes = gpuagg_nodes(self.db.explain(sql))
        if not nodes or "Fallback" in nodes[0]:
            return Share.NONE
        if has_child_plan(nodes[0]):
            return Share.OVER_A_PLAN
        mapped = nodes[0]["Mapped Values"] or nodes[0]["Remembered Values"]
        return Share.WITH_FUNCTIONS if mapped else Share.ALL

    def runs_whole(self, sql):
        return self.share(sql) == Share.ALL

    def assert_falls_back(self, sql, reason):
        self.assertFalse(self.runs_whole(sql))
        with self.assertRaisesRegex(Exception, f"gpuagg cannot run this query: .*{reason}"):
            query_in_mode(self.db, "require", sql)

    def test_size_of_a_plan(self):
        self.db.run(
            f"""CREATE TABLE t AS SELECT i % 3 k, i v, {joined("i % 2 c{}", COLUMNS)}
                FROM generate_series(1, 20) i""",
            "CREATE TABLE narrow AS SELECT v FROM t",
            "VACUUM ANALYZE t, narrow",
            "SET geqo_threshold = 17",
        )
        for name, (most, far, query) in PLANS.items():
            with self.subTest(name):
                at, *past = (self.share(query(count)) for count in (most, most + 1, far))
                self.assertGreater(at, max(*past, Share.OVER_A_PLAN))

    def test_size_of_a_text(self):
        self.db.run("CREATE TABLE t (a text, b text)")
        for a, b, reason in [
            (2**19, 2**19, None),
            (2**19, 2**19 + 1, "more than 1 MB of text"),
            (2**20 + 1, 0, "too wide"),
            (50 * 2**20, 0, "too wide"),
        ]:
            self.db.run(f"TRUNCATE t; INSERT INTO t VALUES (repeat('a', {a}), repeat('b', {b}))")
            sql = "SELECT count(*) FROM t GROUP BY a, b"
            if reason:
                self.assert_falls_back(sql, reason)
            else:
                self.assertTrue(self.runs_whole(sql))

    def test_size_of_a_numeric(self):
        self.db.run("CREATE TABLE t (n numeric)")
        for within, past in [("1e36", "1e38"), ("1e-60", "1e-61"), ("1", "1e131071")]:
            self.db.run(f"TRUNCATE t; INSERT INTO t VALUES ({within})")
            self.assertTrue(self.runs_whole("SELECT sum(n) FROM t"))
            self.db.run(f"UPDATE t SET n = {past}")
            self.assert_falls_back("SELECT sum(n) FROM t", "too wide")

    def test_size_of_a_packed_key(self):
        self.db.run(
            f"""CREATE TABLE t AS SELECT {joined("md5((i + {0})::text)::uuid c{0}", 32)}
                FROM generate_series(1, 50) i"""
        )
        self.assertTrue(self.runs_whole(f"SELECT count(*) FROM t GROUP BY {joined('c{}', 18)}"))
        self.assert_falls_back(f"SELECT count(*) FROM t GROUP BY {joined('c{}', 32)}", "320 bytes")

    def test_size_of_the_constants(self):
        self.db.run("CREATE TABLE t AS SELECT i v FROM generate_series(1, 50) i")
        sql = "SELECT count(*) FROM t WHERE v = ANY ('{{{}}}')"
        self.assertTrue(self.runs_whole(sql.format(joined("{}", 100_000, ","))))
        self.assert_falls_back(sql.format(joined("{}", 250_000, ",")), "5 MB")

    def test_size_of_a_batch(self):
        """A batch of wide rows ends when its slot is full."""
        self.db.run("CREATE TABLE t AS SELECT md5(i::text) a FROM generate_series(1, 100000) i")
        self.db.set({"gpuagg.batch_rows": 2**20})
        self.assertGreater(self.assert_offloads("SELECT count(DISTINCT a) FROM t")["Batches"], 1)
        with self.assert_sqlstate("22023"):
            self.db.set({"gpuagg.batch_rows": 2**20 + 1})

    def test_k_of_gpu_top_k(self):
        for k in (0, 10001, 2**31 - 1):
            with self.assertRaisesRegex(Exception, "must be between 1 and 10000"):
                self.db.run(f"SELECT gpu_top_k(i, {k}) FROM generate_series(1, 9) i")

    def test_first_table_that_is_far_too_large(self):
        self.db.run("CREATE TABLE t AS SELECT hashint4(i) v FROM generate_series(1, 50) i")
        self.db.set({"gpuagg.initial_groups": 2**30})
        self.assert_offloads("SELECT v, count(*) FROM t GROUP BY v")


def numbers(count):
    return f"ARRAY(SELECT generate_series(1, {count}))"


class IndexLimits(LimitTest):
    def assert_limit(self, sql, most, far, message):
        """`sql` makes the statement for a size."""
        for side in SIDES if "ORDER BY" in sql(most) or "topk" in sql(most) else SIDES[:1]:
            use_index(self.db, side)
            self.db.run(sql(most))
            for size in (most + 1, far):
                with self.assertRaisesRegex(Exception, message):
                    self.db.run(sql(size))

    def create_index(self, column, operator_class=""):
        self.db.run(
            f"CREATE TABLE t (x {column})", f"CREATE INDEX i ON t USING gpuagg (x {operator_class})"
        )

    def test_tokens_of_a_value_and_of_a_probe(self):
        self.create_index("int[]")
        for sql in ("INSERT INTO t VALUES ({})", "SELECT FROM t ORDER BY x <~> {} LIMIT 1"):
            self.assert_limit(
                lambda n, s=sql: s.format(numbers(n)), 500_000, 2_000_000, "limit is 500000"
            )

    def test_bytes_of_a_value(self):
        self.create_index("text")
        insert = "INSERT INTO t VALUES (repeat(' ', {}))".format
        self.assert_limit(insert, 32 * 2**20, 100 * 2**20, "limit is 32 MB")

    def test_characters_for_edit_distance(self):
        self.create_index("text", "gpuagg_edit_ops")
        insert = "INSERT INTO t VALUES (repeat('a', {}))".format
        self.assert_limit(insert, 249_999, 30_000_000, "limit is 249999")
        distance = "SELECT repeat('a', 10000) <!> repeat('b', {})".format
        self.assert_limit(distance, 10_000, 30_000_000, "at most 100000000")

    def test_tokens_of_a_sequence(self):
        self.create_index("int[]", "gpuagg_int4_array_sequence_ops")
        self.db.run("INSERT INTO t VALUES ('{1}')")
        search = "SELECT FROM t ORDER BY x <|> {} LIMIT 1"
        self.assert_limit(lambda n: search.format(numbers(n)), 500, 400_000, "limit is 500")
        self.assert_limit(
            lambda n: f"SELECT '{{1}}'::int[] <|> {numbers(n)}",
            500_000,
            2_000_000,
            "limit is 500000",
        )

    def test_k_and_the_number_of_queries(self):
        self.create_index("text")
        self.db.run("INSERT INTO t SELECT i FROM generate_series(1, 20) i", "VACUUM t")
        topk = "SELECT count(*) FROM gpuagg_topk('i', array_fill('12'::text, ARRAY[{}]), {})"
        self.assert_limit(lambda k: topk.format(1, k), 10_000, 2**31 - 1, "between 0 and 10000")
        self.assertEqual(self.db.value(topk.format(100_000, 1)), "100000")
        self.assertEqual(self.db.value(topk.format(10_000, 10_000)), "200000")
