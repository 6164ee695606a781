"""The index among other sessions."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import wait_until
from test.harness.process import suspend
from test.harness.similarity import (
    PROBE,
    SERVICE,
    SIDES,
    SimilarityTest,
    index_scans,
    names,
    scan_sequentially,
    use_index,
)

NEAREST = f"SELECT id, name <~> {PROBE} FROM t ORDER BY 2"


class IndexConcurrency(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.create_table()
        self.other = self.connect()

    def wait_for(self, session, event):
        waiting = f"SELECT FROM pg_stat_activity WHERE pid = {session.pid} AND {event}"
        wait_until(lambda: self.db.rows(waiting), event)

    def test_cursor_outlasts_vacuum_and_reuse_of_positions(self):
        for number, side in enumerate(SIDES):
            self.db.run(f"DELETE FROM t WHERE id % 3 = {number}")
            want = scan_sequentially(self.db, f"{NEAREST}, ctid").rows
            use_index(self.db, side)
            with self.assert_searched_in(side):
                self.db.run("BEGIN", f"DECLARE c CURSOR FOR {NEAREST}")
                got = self.db.rows("FETCH 5 c")
                self.other.run("VACUUM t", f"INSERT INTO t {names(4000, 7000)}", "VACUUM t")
                self.assertEqual(got + self.db.rows("FETCH ALL c"), want)
            self.db.run("COMMIT")

    def test_search_starts_again_if_its_pages_are_reused(self):
        want = scan_sequentially(self.other, f"{NEAREST}, ctid LIMIT 10").rows
        use_index(self.other, "require")
        before, failures = self.index_file(), self.stats()["failures"]
        block = before.segments[0].image[0]
        service = int(self.db.value("SELECT service_pid FROM gpuagg_status()"))
        with ThreadPoolExecutor(1) as pool:
            suspend(service)
            try:
                running = pool.submit(self.other.rows, f"{NEAREST} LIMIT 10")
                self.wait_for(self.other, "wait_event_type = 'Extension'")
                for _ in range(3):
                    self.db.run(f"INSERT INTO t {names(1, 3000)}", "VACUUM (TRUNCATE off) t")
                self.assertNotEqual(self.index_file().contents(block), before.contents(block))
            finally:
                os.kill(service, signal.SIGCONT)
            self.assertEqual(running.result(), want)
        wait_until(lambda: self.stats()["failures"] == failures + 1, "the first try has ended")

    def rows_after_waiting_for(self, update, sql):
        """The rows of a query that must wait for the update to commit."""
        use_index(self.other, SERVICE)
        self.db.run("BEGIN", update)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.other.rows, sql)
            wait_until(lambda: self.db.rows("SELECT FROM pg_locks WHERE NOT granted"), "it waits")
            self.db.run("COMMIT")
            return running.result()

    def test_locked_row_is_given_its_new_distance(self):
        ((nearest, _),) = self.assert_nearest(limit="LIMIT 1").rows
        update = f"UPDATE t SET name = 'zzz' WHERE id = {nearest}"
        rows = self.rows_after_waiting_for(update, f"{NEAREST} LIMIT 1 FOR UPDATE")
        self.assertEqual(rows, [(nearest, "1")])

    def test_locked_row_is_kept_in_descending_similarity(self):
        self.db.run("DELETE FROM t WHERE name IS NULL")
        ranked = f"SELECT id FROM t ORDER BY similarity(name, {PROBE}) DESC"
        self.assert_searches(f"{ranked} NULLS LAST, id LIMIT 1 FOR UPDATE")
        want = self.assert_searches(f"{ranked}, id LIMIT 1").rows
        update = f"UPDATE t SET name = name WHERE id = {want[0][0]}"
        rows = self.rows_after_waiting_for(update, f"{ranked}, id LIMIT 1 FOR UPDATE")
        self.assertEqual(rows, want)

    def test_concurrent_build_takes_in_rows_from_each_phase(self):
        early, late = self.connect(), self.connect()
        self.db.run("DROP INDEX i")

        def wait_for_phase(phase):
            sql = f"SELECT FROM pg_stat_progress_create_index WHERE phase = 'waiting for {phase}'"
            wait_until(lambda: self.db.rows(sql), phase)

        early.run("BEGIN", f"INSERT INTO t {names(3001, 3500)}")
        with ThreadPoolExecutor(1) as pool:
            build = "CREATE INDEX CONCURRENTLY i ON t USING gpuagg (name)"
            running = pool.submit(self.other.run, build)
            try:
                self.wait_for(self.other, "wait_event = 'virtualxid'")
                late.run("BEGIN", f"INSERT INTO t {names(3501, 5000)}")
                early.run("COMMIT")
                wait_for_phase("writers before validation")
                self.db.run(f"INSERT INTO t {names(5001, 6300)}", "DELETE FROM t WHERE id % 9 = 0")
            finally:
                early.run("COMMIT")
                late.run("COMMIT")
            running.result()
        self.assert_complete()

    def test_no_difference_while_others_write_and_vacuum(self):
        finished = threading.Event()

        # Each writer has the rows of one parity, so that they never deadlock.
        def write(session, chance, parity):
            first = chance.randrange(3000)
            rows = f"id BETWEEN {first} AND {first + chance.choice([5, 600])} AND id % 2 = {parity}"
            long = "(SELECT string_agg(md5(g::text), ' ') FROM generate_series(1, 150) g)"
            statement = chance.choice(
                [
                    f"UPDATE t SET name = name_of(id + {first}) WHERE {rows}",
                    f"WITH d AS (DELETE FROM t WHERE {rows} RETURNING *) INSERT INTO t TABLE d",
                    f"UPDATE t SET name = {long} WHERE id = {first // 2 * 2 + parity}",
                ]
            )
            session.run("BEGIN", statement, chance.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

        def vacuum(session, chance, _):
            session.run("VACUUM (TRUNCATE off, INDEX_CLEANUP on) t")
            finished.wait(chance.choice([0, 0.1]))

        def keep(action, number):
            session, chance = self.connect(), random.Random(f"{self.options.seed} {number}")
            while not finished.wait(chance.uniform(0, 0.01)):
                action(session, chance, number)

        chance, before = random.Random(self.options.seed), self.stats()["searches"]
        with ThreadPoolExecutor(3) as pool:
            others = [pool.submit(keep, a, n) for n, a in enumerate((write, write, vacuum))]
            try:
                for _ in range(self.options.stress_checks // 3):
                    sql = (
                        f"SELECT id, name <~> name_of({chance.randrange(1, 89)}) FROM t ORDER BY 2"
                    )
                    sql += f", id {chance.choice(['LIMIT 10', 'LIMIT 300', ''])}"
                    self.db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
                    want = scan_sequentially(self.db, sql)
                    use_index(self.db, chance.choice(SIDES))
                    self.assert_same_rows(want, self.db.query(sql), sql)
                    self.assertTrue(index_scans(self.db.explain(sql)))
                    self.db.run("COMMIT")
            finally:
                finished.set()
            for other in others:
                other.result()
        self.assertGreater(self.stats()["searches"], before)
        self.assert_searches(f"{NEAREST}, id")
