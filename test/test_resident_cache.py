"""Loading, sharing, showing and evicting resident columns."""

from test.harness.answers import workers_launched
from test.harness.case import workers
from test.residency import QUERY, ROWS, ResidencyTest

# Since PostgreSQL 16 a bulk load leaves up to 64 new pages, which never become all-visible.
TWO_WORKERS = workers(2) | {"min_parallel_table_scan_size": 65, "gpuagg.mode": "require"}


class Cache(ResidencyTest):
    def test_query_loads_only_its_columns(self):
        self.create_table()
        self.assert_resident("SELECT k, sum(v) FROM t GROUP BY k")
        self.assertEqual(self.resident_shares(), {"k": 1, "v": 1})

    def test_residency_off_neither_reads_nor_fills(self):
        self.create_table()
        self.assert_resident("SELECT k, sum(v) FROM t GROUP BY k")
        self.db.set({"gpuagg.residency": "off"})
        self.assert_streamed("SELECT k, sum(v) FROM t GROUP BY k")
        self.assert_streamed()

    def test_sessions_share_what_one_prewarmed(self):
        self.create_table()
        self.db.set(workers(2))
        self.assertEqual(self.db.value("SELECT gpuagg_prewarm('t')"), str(ROWS))
        self.assertEqual(self.resident_shares(), dict.fromkeys("kvwn", 1))
        before = self.stats()
        self.assert_resident(session=self.connect())
        after = self.stats()
        self.assertEqual(after["loaded_rows"], before["loaded_rows"])
        self.assertEqual(after["queries"] - before["queries"], 3)
        self.assertEqual(after["resident_rows"] - before["resident_rows"], 3 * ROWS)

    def test_evict(self):
        self.create_table()
        self.create_table(name="other")
        self.db.run("SELECT gpuagg_prewarm('t', '{v,w}'), gpuagg_prewarm('other', '{k}')")
        self.assertEqual(self.resident_shares(), {"v": 1, "w": 1})
        self.assertGreater(int(self.db.value("SELECT gpuagg_evict('t')")), 0)
        self.assertEqual(self.db.value("SELECT gpuagg_evict('t')"), "0")
        self.assertEqual((self.resident_shares(), self.resident_shares("other")), ({}, {"k": 1}))
        self.assert_resident()

    def test_share_shows_blocks_outside_the_visibility_map(self):
        self.create_table()
        self.db.run("INSERT INTO t SELECT * FROM t WHERE k = 0")
        self.assert_mixed()
        self.assertAlmostEqual(self.resident_shares()["v"], 5 / 6, delta=0.05)

    def test_fully_resident_query_launches_no_workers(self):
        self.create_table(rows=100_000)
        self.db.set(TWO_WORKERS)
        self.assertEqual(workers_launched(self.offloaded_node(QUERY)), 2)
        node = self.check()
        self.assertEqual((workers_launched(node), node["Resident Rows"]), (0, 100_000))

    def test_plan_made_while_cold_launches_no_workers_once_resident(self):
        self.create_table(rows=100_000)
        self.db.set(TWO_WORKERS)
        self.db.run(f"PREPARE cold AS {QUERY}")
        self.assertEqual(workers_launched(self.offloaded_node("EXECUTE cold")), 2)
        node = self.offloaded_node("EXECUTE cold")
        self.assertEqual((workers_launched(node), node["Resident Rows"]), (0, 100_000))

    def test_planner_knows_what_is_resident(self):
        self.create_table(rows=100_000)
        self.db.set({"gpuagg.mode": "require"})
        cold = self.db.explain(QUERY, "COSTS")["Plan"]["Total Cost"]
        self.assert_resident()
        self.assertLess(self.db.explain(QUERY, "COSTS")["Plan"]["Total Cost"], cold)

    def test_columns_loaded_with_different_piece_sizes(self):
        self.create_table()
        for blocks, sql in (
            (3, "SELECT sum(k) FROM t"),
            (7, "SELECT sum(v) FROM t"),
            (1021, QUERY),
        ):
            self.db.set({"gpuagg.range_blocks": blocks})
            self.assert_resident(sql)

    def test_narrow_values_are_stored_narrow(self):
        self.db.set({"gpuagg.range_blocks": 1021})
        self.db.run(
            """CREATE TABLE t AS SELECT (1e12 + i % 200)::int8 wide, 'category ' || i % 9 word
                FROM generate_series(1, 200000) i""",
            "VACUUM t",
            "SELECT gpuagg_prewarm('t')",
        )
        sizes = self.db.rows("SELECT bytes FROM gpuagg_resident WHERE relation = 't'::regclass")
        self.assertEqual([int(size) <= 200_000 * 3 for (size,) in sizes], [True, True], sizes)


class SmallCache(ResidencyTest):
    server_settings = {"gpuagg.cache_size": "2MB", "gpuagg.range_blocks": 64}

    def create_random_table(self, name, rows):
        """A table of 8 bytes a row that no encoding shrinks. Returns a query that reads it."""
        self.db.run(
            f"CREATE TABLE {name} AS SELECT hashint4extended(i, 1) v "
            f"FROM generate_series(1, {rows}) i",
            f"VACUUM ANALYZE {name}",
        )
        self.addCleanup(self.db.run, f"SELECT gpuagg_evict('{name}')")
        return f"SELECT sum(v), min(v) FROM {name}"

    def assert_within_limit(self):
        status = self.db.record("SELECT * FROM gpuagg_status()")
        self.assertEqual(int(status["cache_limit"]), 2 << 20)
        self.assertLessEqual(int(status["cache_used"]), 2 << 20)

    def test_larger_table_stays_partly_resident(self):
        sql = self.create_random_table("t", 500_000)
        self.assert_mixed(sql)
        before = self.stats()
        self.assert_mixed(sql)
        after = self.stats()
        self.assertEqual([after[n] - before[n] for n in ("loaded_rows", "evictions")], [0, 0])
        self.assertTrue(0.2 < self.resident_shares()["v"] < 0.6, self.resident_shares())
        self.assert_within_limit()

    def test_table_in_use_displaces_the_least_recent(self):
        queries = {name: self.create_random_table(name, 90_000) for name in ("a", "b", "c")}
        before = self.stats()["evictions"]
        for name in ("a", "b", "a", "c"):
            self.assert_resident(queries[name])
        self.assertGreater(self.stats()["evictions"], before)
        self.assertEqual(self.resident_shares("a"), {"v": 1})
        self.assertLess(self.resident_shares("b").get("v", 0), 1)
        self.assert_within_limit()

    def test_limit_changes_on_reload(self):
        sql = self.create_random_table("t", 300_000)
        self.assert_mixed(sql)
        self.reconfigure("gpuagg.cache_size", "16MB")
        self.assert_resident(sql)


class SmallMemory(ResidencyTest):
    server_settings = {"gpuagg.memory_limit": "16MB", "gpuagg.cache_size": "1MB"}

    def test_query_over_the_limit_is_still_answered(self):
        self.create_table(rows=300_000)
        groups = "SELECT v, n, sum(n) s, avg(v::float8) a, min(n) m FROM t GROUP BY v, n"
        sql = f"SELECT bit_xor(hashtext(g::text)) FROM ({groups}) g"
        self.assert_same_answer(sql, mode="force")
        status = self.db.record("SELECT * FROM gpuagg_status()")
        self.assertLessEqual(int(status["memory_used"]), int(status["memory_limit"]))
        self.db.set({"gpuagg.batch_rows": 4096})
        self.assert_offloads(QUERY)
