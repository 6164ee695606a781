"""What the service does with an index that is too large, is written to, or has many readers."""

import random
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import wait_until
from test.harness.install import CORES
from test.harness.similarity import (
    BACKEND,
    SERVICE,
    SimilarityTest,
    names,
    scan_sequentially,
    use_index,
)

QUERIES = "ARRAY(SELECT name_of(n * 7) FROM generate_series(1, 20) n)"
CLIENTS = 2 * CORES + 12


class SearchInParts(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            "SET maintenance_work_mem = '1MB'",
            f"CREATE TABLE t AS {names(1, 9000)}",
            "CREATE INDEX i ON t USING gpuagg (name)",
            "DELETE FROM t WHERE id % 19 = 0",
            "VACUUM ANALYZE t",
            f"INSERT INTO t {names(9001, 9050)}",
        )
        sizes = [segment.image_bytes for segment in self.index_file().segments]
        self.assertGreater(len(sizes), 2)
        self.largest_kb = max(sizes) // 1024 + 3
        self.assertGreater(sum(sizes) // 1024, self.largest_kb * 2)

    def assert_searched_in_parts(self):
        before = self.stats()
        self.assert_nearest(sides=[SERVICE])
        self.assert_topk(QUERIES, 5, sides=[SERVICE])
        self.assertGreater(self.stats()["search_launches"] - before["search_launches"], 8)
        status = self.db.record("SELECT * FROM gpuagg_status()")
        self.assertEqual(status["memory_used"], status["cache_used"])

    def test_what_fits_the_cache_stays_there(self):
        self.reconfigure("gpuagg.cache_size", f"{self.largest_kb | 1}kB")
        evictions = self.stats()["evictions"]
        self.assert_searched_in_parts()
        self.assertEqual(self.stats()["evictions"], evictions)
        share = "SELECT resident_share FROM gpuagg_resident WHERE relation = 'i'::regclass"
        self.assertTrue(0 < float(self.db.value(share)) < 1)

        self.db.set({"gpuagg.mode": "auto"})
        with self.assert_searched_in(SERVICE):
            self.db.run(f"SELECT gpuagg_topk('i', {QUERIES}, 5)")
        searches = self.stats()["searches"]
        self.db.run("SELECT gpuagg_topk('i', '{mari}', 5)")
        self.assertEqual(self.stats()["searches"], searches)

    def test_index_larger_than_the_memory_limit(self):
        self.reconfigure("gpuagg.memory_limit", f"{self.largest_kb * 3 // 2 | 1}kB")
        self.assert_searched_in_parts()

    def test_a_listing_without_room_is_left_to_the_backend(self):
        sql = "SELECT id FROM t ORDER BY name <~> 'mari'"
        want = scan_sequentially(self.db, f"{sql}, ctid LIMIT 2000").rows
        for limit in ("1MB", f"{self.largest_kb}kB"):
            self.reconfigure("gpuagg.memory_limit", limit)
            use_index(self.db, "require")
            with self.assert_searched_in(BACKEND):
                self.assertEqual(self.db.rows(f"{sql} LIMIT 2000"), want)


class RecentRows(SimilarityTest):
    def test_a_write_does_not_load_the_index_again(self):
        def blocks_read_by_search():
            read = "SELECT pg_stat_get_xact_blocks_fetched('i'::regclass)"
            use_index(self.db, SERVICE)
            self.db.run("BEGIN")
            before = int(self.db.value(read))
            self.db.run("SELECT FROM t ORDER BY name <~> 'mari' LIMIT 1")
            count = int(self.db.value(read)) - before
            self.db.run("COMMIT")
            return count

        def cache_used():
            return int(self.db.value("SELECT cache_used FROM gpuagg_status()"))

        self.create_table(40000)
        cold, without_tail = blocks_read_by_search(), cache_used()
        self.assertGreater(cold, 80)
        for first in range(50000, 53000, 300):
            self.db.run(f"INSERT INTO t {names(first, first + 299)}")
            self.assertLess(blocks_read_by_search(), cold / 3)
            self.assertGreater(cache_used(), without_tail + 100_000)
            self.assert_nearest(f"name <~> name_of({first + 299})", sides=[SERVICE])
        self.assertGreater(len(self.index_file().segments), 1)


class SharedLaunches(SimilarityTest):
    server_settings = {"max_connections": CLIENTS + 10}

    def test_sessions_share_launches_and_get_their_own_answers(self):
        self.create_table(20000)
        chance = random.Random(self.options.seed)

        def make_asker():
            """A subquery in WHERE is not batched, so each of its runs is a single look-up."""
            session = self.connect()
            nearest = (
                f"SELECT name {chance.choice(['<~>', '<~>', '<~>', '<#>'])} "
                f"name_of({chance.randrange(1, 89)} + 0 * g) "
                f"FROM t ORDER BY 1 LIMIT {chance.choice([1, 10, 100])}"
            )
            (want,) = scan_sequentially(session, f"SELECT ARRAY({nearest}) FROM abs(0) g").rows[0]
            use_index(session, "require")
            wrong = f"SELECT FROM generate_series(1, 40) g WHERE ARRAY({nearest}) <> '{want}'"
            return lambda: self.assertEqual(session.rows(wrong), [], nearest)

        def launches_saved():
            stats = self.stats()
            return stats["searches"] - stats["search_launches"]

        askers = [make_asker() for _ in range(CLIENTS)]
        start = launches_saved()
        askers[0]()
        self.assertEqual(launches_saved(), start)

        def enough_were_shared():
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(lambda ask: ask(), askers))
            return launches_saved() >= start + 5

        wait_until(enough_were_shared, "look-ups have shared launches")
