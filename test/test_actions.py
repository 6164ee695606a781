"""Joins, maps, grouping sets, DISTINCT and sorted aggregates: each of their paths on the device."""

from test.harness.answers import difference, query_in_mode
from test.harness.case import ClusterTest, workers
from test.harness.cluster import wait_until

TABLES = (
    """CREATE TABLE f AS SELECT i, i % 7 g, nullif(i % 500, 3) k, i % 900 * 50021::int8 sparse,
            i % 900 * 100 spread, md5((i % 700)::text)::uuid u, nullif('w' || i % 300, 'w5') w,
            round(i % 90 / 4.0, i % 3) n, (i % 64 / 8.0)::float8 x, (i * 37 % 101)::float8 y,
            timestamptz '2021-03-27' + i * interval '1 minute' ts
        FROM generate_series(1, 3001) i""",
    """CREATE TABLE d AS SELECT i k, i % 40 twice, i * 50021::int8 sparse, i * 300 spread,
            md5(i::text)::uuid u, 'w' || 2 * i w, round(i / 4.0, 3) n, 'c' || i % 5 c
        FROM generate_series(1, 301) i""",
    "CREATE TABLE p (g int, w text) PARTITION BY RANGE (g)",
    "CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (3)",
    "CREATE TABLE p1 PARTITION OF p DEFAULT",
    "INSERT INTO p SELECT g, w FROM f",
    "VACUUM ANALYZE f, d, p",
)

JOINED = "SELECT d.c, count(*), sum(f.i) FROM f {} GROUP BY 1"
JOINS = [
    JOINED.format("JOIN d USING (k)"),
    JOINED.format("LEFT JOIN d USING (sparse)"),
    JOINED.format("JOIN d USING (spread)"),
    JOINED.format("JOIN d USING (w)"),
    JOINED.format("JOIN d ON f.n = d.k"),
    JOINED.format("LEFT JOIN d ON f.u = d.u AND f.n = d.n"),
    JOINED.format("LEFT JOIN d ON f.k = d.twice"),
    "SELECT g, count(*) FROM f WHERE EXISTS (SELECT FROM d WHERE twice = f.k) GROUP BY g",
    "SELECT g, count(*) FROM f WHERE NOT EXISTS (SELECT FROM d WHERE d.w = f.w) GROUP BY g",
]
MAPS = [
    "SELECT upper(w), count(*) FROM f WHERE g < 5 GROUP BY 1",
    "SELECT n::text, sum(g) FROM f GROUP BY 1",
    "SELECT date_trunc('day', ts, 'Europe/Oslo'), count(*) FROM f GROUP BY 1",
]
SETS = [
    "SELECT g, w, grouping(g, w), sum(i), count(DISTINCT k) FROM f GROUP BY CUBE (g, w)",
    "SELECT g, count(DISTINCT u), sum(DISTINCT sparse), count(DISTINCT w) FROM f GROUP BY g",
]
ORDERED = [
    """SELECT g, mode() WITHIN GROUP (ORDER BY k), gpu_top_k(i, 3),
            percentile_disc(0.3) WITHIN GROUP (ORDER BY sparse DESC) FROM f GROUP BY g""",
    "SELECT u, percentile_cont(0.25) WITHIN GROUP (ORDER BY x) FROM f WHERE g > 1 GROUP BY u",
    'SELECT g, min(w COLLATE "und-x-icu"), max(w COLLATE "und-x-icu") FROM f GROUP BY g',
]
BITS = "SELECT k, bit_or(i), bit_and(i), bit_xor(sparse), bool_and(x > 1) FROM f GROUP BY k"
PARTITIONS = "SELECT w, count(*) FROM p GROUP BY w"


class Actions(ClusterTest):
    """Small enough to run under compute-sanitizer."""

    def check(self, queries, shown=(), **comparison):
        """Runs each streamed into tables that must grow, and then resident."""
        self.db.run(*TABLES)
        self.db.set({"gpuagg.batch_rows": 1100})
        for sql in queries:
            with self.subTest(sql=sql):
                self.db.set({"gpuagg.residency": "off", "gpuagg.initial_groups": 1})
                self.assert_same_answer(sql, **comparison)
                self.db.set({"gpuagg.residency": "on", "gpuagg.initial_groups": 0})
                node = self.assert_offloads(sql, **comparison)
                self.assertGreaterEqual(node["Resident Rows"], 3001)
                self.assertTrue(not shown or any(map(node.get, shown)), node)

    def test_joins(self):
        self.check(JOINS, ["Joins"])

    def test_maps(self):
        self.check(MAPS, ["Mapped Values", "Remembered Values"])

    def test_grouping_sets_and_distinct(self):
        self.check(SETS)

    def test_sorted_aggregates(self):
        self.check(ORDERED)

    def test_bits_and_partitions(self):
        self.check([BITS, PARTITIONS])

    def test_moments(self):
        self.check(["SELECT g, corr(x, y), var_pop(y) FROM f GROUP BY g"], rounded=[1, 2])


class ActionLimits(ClusterTest):
    def test_percentile_is_checked_for_a_grouping_set_with_no_rows(self):
        self.db.run("CREATE TABLE t (g int, x float8)", "SET gpuagg.mode = require")
        sql = "SELECT percentile_cont(2) WITHIN GROUP (ORDER BY x) FROM t GROUP BY {}"
        self.assert_offloads(sql.format("g"))
        with self.assert_sqlstate("22003"):
            self.db.run(sql.format("ROLLUP (g)"))

    def test_partitions_do_not_each_keep_room_for_new_texts(self):
        self.db.run("CREATE TABLE t (g int, w text) PARTITION BY LIST (g)")
        for g in range(40):
            self.db.run(f"CREATE TABLE t{g} PARTITION OF t FOR VALUES IN ({g})")
        self.db.run("INSERT INTO t SELECT i / 4000, i % 7 FROM generate_series(0, 159999) i")
        self.reconfigure("gpuagg.memory_limit", "4MB")
        for residency in ("off", "on"):
            self.db.set({"gpuagg.residency": residency, "max_parallel_workers_per_gather": 0})
            node = self.assert_offloads("SELECT w, count(*) FROM t GROUP BY w")
            self.assertEqual(node["Tables Read"], 40)

    def test_running_out_of_memory_leaks_nothing(self):
        self.db.run(*TABLES)
        self.db.set({"gpuagg.batch_rows": 1100})
        queries = [*JOINS, *MAPS, *SETS, *ORDERED, PARTITIONS]
        answers = {sql: query_in_mode(self.db, "off", sql) for sql in queries}
        before = self.stats()
        for kilobytes in (40, 160, 640):
            self.reconfigure("gpuagg.memory_limit", f"{kilobytes}kB")
            for sql, want in answers.items():
                self.assertIsNone(difference(want, query_in_mode(self.db, "force", sql)), sql)
            self.db.run("SELECT gpuagg_evict(unnest('{f, d, p0, p1}'::regclass[]))")
            wait_until(lambda: self.memory_used() == 0, "all memory is given back")
        self.assertGreater(self.stats()["failures"], before["failures"] + len(queries))
        self.assertGreater(self.stats()["queries"], before["queries"])

    def test_leader_that_gives_up_leaves_no_question_unanswered(self):
        self.db.run(
            """CREATE TABLE t AS SELECT repeat('x', n) || i % 100 a, repeat('y', n) b
                FROM generate_series(1, 200000) i, coalesce((i = 150)::int * 600000) n""",
            "ANALYZE t",
        )
        self.db.set(workers(2) | {"gpuagg.batch_rows": 100, "statement_timeout": "10s"})
        sql = "SELECT length(upper(a)), count(*) FROM t WHERE b <> 'q' GROUP BY 1"
        self.assert_same_answer(sql, mode="force")
