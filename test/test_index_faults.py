"""The index after a crash, on a standby, without the service, and when it is damaged."""

import contextlib
import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import wait_until
from test.harness.index_file import PAGE_BYTES, PAGE_LOWER_AT, VERSION_AT
from test.harness.process import has_ended, suspend
from test.harness.session import SqlError
from test.harness.similarity import (
    BACKEND,
    PROBE,
    SIDES,
    SimilarityTest,
    index_scans,
    names,
    scan_sequentially,
    use_index,
)

NEAREST = f"SELECT id, name <~> {PROBE} FROM t ORDER BY 2"

CHANGES = [
    f"INSERT INTO t {names(3001, 3100)}",
    f"INSERT INTO t {names(3101, 9000)}",
    "DELETE FROM t WHERE id % 11 = 0",
    "VACUUM (INDEX_CLEANUP on) t",
    "UPDATE t SET name = name || ' ols' WHERE id % 2 = 0 AND name IS NOT NULL",
    "VACUUM (INDEX_CLEANUP on) t",
    f"INSERT INTO t {names(9001, 10000)}",
]


class RecoveryTest(SimilarityTest):
    def crash(self):
        self.cluster.stop("immediate")
        self.cluster.start()
        self.db = self.connect()


class IndexRecovery(RecoveryTest):
    server_settings = {"wal_consistency_checking": "generic"}

    def test_crash_after_a_build_and_after_changes(self):
        self.create_table()
        self.crash()
        self.assert_complete()
        self.db.run(*CHANGES)
        want = self.assert_nearest(limit="")
        self.crash()
        self.assertEqual(self.assert_nearest(limit=""), want)

    def test_crash_while_writing(self):
        self.create_table()

        def write(session):
            with contextlib.suppress(SqlError):
                for number in itertools.count():
                    session.run(
                        f"INSERT INTO t {names(1, 1000)}",
                        f"DELETE FROM t WHERE id % 5 = {number % 5}",
                        "VACUUM (TRUNCATE off) t",
                    )

        for _ in range(2):
            start = self.db.value("SELECT txid_current()")
            enough = f"SELECT WHERE txid_snapshot_xmax(txid_current_snapshot()) > {start} + 9"
            with ThreadPoolExecutor(1) as pool:
                pool.submit(write, self.connect())
                try:
                    wait_until(lambda enough=enough: self.db.rows(enough), "rows are written")
                finally:
                    self.crash()
            self.assert_complete()
        self.db.run(*CHANGES)
        self.assert_complete()

    def test_unlogged_index_starts_again_empty(self):
        self.create_table(kind="UNLOGGED")
        self.assert_complete()
        self.crash()
        self.assertEqual(self.assert_nearest(sides=[BACKEND]).rows, [])
        self.db.run(*CHANGES)
        self.assert_complete()

    def test_standby_and_promotion(self):
        self.db.run(
            "CREATE UNLOGGED TABLE loose (name text)", "CREATE INDEX j ON loose USING gpuagg (name)"
        )
        standby = self.start_standby()
        reader = self.connect(standby)
        self.create_table()
        for statement in ["SELECT", *CHANGES, "REINDEX INDEX CONCURRENTLY i"]:
            self.replicate(reader, statement)
            self.assert_complete(reader)
        self.assert_topk(f"ARRAY[{PROBE}]", 10, session=reader)
        with self.assert_sqlstate("55000"):
            reader.run("SELECT gpuagg_topk('j', '{a}', 1)")

        # Replay replaces the cursor's segments, and need not cancel it.
        want = scan_sequentially(reader, f"{NEAREST}, ctid").rows
        use_index(reader, BACKEND)
        reader.run("BEGIN", f"DECLARE c CURSOR FOR {NEAREST}")
        got = reader.rows("FETCH 5 c")
        self.replicate(self.connect(standby), f"INSERT INTO t {names(1, 5000)}")
        self.assertEqual(got + reader.rows("FETCH ALL c"), want)
        reader.run("COMMIT")

        standby.control("promote")
        reader.run(*CHANGES[2:])
        self.assert_complete(reader)
        self.assertNotRegex(standby.log_text(), "inconsistent page|PANIC")


class IndexWithMinimalWal(RecoveryTest):
    server_settings = {"wal_level": "minimal", "max_wal_senders": 0}

    def test_crash_after_a_build_that_skipped_the_log(self):
        for threshold in ("0", "1GB"):
            self.db.run(f"SET wal_skip_threshold = '{threshold}'", "BEGIN; DROP TABLE IF EXISTS t")
            self.create_table()
            self.db.run(*CHANGES[:3], "COMMIT", CHANGES[-1])
            self.crash()
            self.assert_complete()


class ServiceTroubleTest(SimilarityTest):
    def assert_falls_back(self):
        want = scan_sequentially(self.db, f"{NEAREST}, ctid")
        use_index(self.db, "force")
        self.assert_same_rows(want, self.db.query(NEAREST), NEAREST)
        self.assertTrue(index_scans(self.db.explain(NEAREST)))
        topk = f"SELECT distance FROM gpuagg_topk('i', ARRAY[{PROBE}], 9)"
        self.assertEqual(self.db.rows(topk), [row[1:] for row in want.rows[:9]])
        with self.assert_sqlstate("55000"):
            self.db.run("SELECT gpuagg_prewarm('i')")
        use_index(self.db, "require")
        with self.assert_sqlstate("0A000"):
            self.db.run(f"{NEAREST} LIMIT 1")


class IndexWithoutService(ServiceTroubleTest):
    server_settings = {"max_worker_processes": 0}

    def test_writes_and_reads(self):
        self.db.set({"gpuagg.mode": "require"})
        self.create_table()
        self.db.run(*CHANGES)
        self.assert_falls_back()


class IndexAndService(ServiceTroubleTest):
    def setUp(self):
        super().setUp()
        self.create_table()
        self.service = self.service_pid()

    def test_segment_larger_than_the_memory_limit(self):
        self.reconfigure("gpuagg.memory_limit", "16kB")
        self.assert_falls_back()

    def test_service_killed_during_a_search(self):
        want = self.assert_nearest().rows
        reader = self.connect()
        use_index(reader, "force")
        waiting = (
            f"SELECT FROM pg_stat_activity WHERE pid = {reader.pid} "
            "AND wait_event_type = 'Extension'"
        )
        with ThreadPoolExecutor(1) as pool:
            suspend(self.service)
            try:
                running = pool.submit(reader.rows, f"{NEAREST} LIMIT 10")
                wait_until(lambda: self.db.rows(waiting), "the search waits")
            finally:
                os.kill(self.service, signal.SIGKILL)
            self.assertEqual(running.result(), want)
        wait_until(lambda: has_ended(self.service), "the service has ended")
        self.assert_complete()

    def test_timeout_and_writes_while_the_service_does_not_answer(self):
        use_index(self.db, "require")
        suspend(self.service)
        try:
            with self.assert_sqlstate("57014"):
                self.db.run(f"SET LOCAL statement_timeout = '100ms'; {NEAREST} LIMIT 1")
            self.db.run(*CHANGES)
        finally:
            os.kill(self.service, signal.SIGCONT)
        self.db.run("SELECT gpuagg_prewarm('i')")
        self.assertEqual(len(self.db.rows(f"{NEAREST} LIMIT 10")), 10)

    def test_replaced_segments_leave_the_cache(self):
        for statement in CHANGES:
            self.db.run(statement)
            self.assert_nearest()
        resident = self.db.record("SELECT * FROM gpuagg_resident WHERE relation = 'i'::regclass")
        self.assertEqual(int(resident["rows"]), sum(s.rows for s in self.index_file().segments))
        self.assertEqual(resident["resident_share"], "1")


def flip_lists(file, segment):
    for block in segment.image[-2:]:
        file.flip_bit(block)


def miswrite_directory(file, segment):
    """A segment's header takes 24 bytes, and a list's offset follows its token."""
    entries = bytearray(file.contents(segment.image[0])[24:])
    entries[11::16] = b"\x7f" * len(entries[11::16])
    file.miswrite(segment.image[0], 24, bytes(entries))


HUGE = b"\xff\xff\xff\x7f"
DAMAGE = {
    "metapage": lambda file, _: file.flip_bit(0),
    "zeroed_metapage": lambda file, _: file.overwrite(0, 0, bytes(PAGE_BYTES)),
    "newer_format": lambda file, _: file.overwrite(0, VERSION_AT, b"\x63"),
    "tail": lambda file, _: file.flip_bit(file.tail[-1]),
    "tail_row_length": lambda file, _: file.miswrite(file.tail[-1], 4, HUGE),
    "manifest": lambda file, _: file.flip_bit(file.manifest[0]),
    "manifest_size": lambda file, _: file.miswrite(0, 12, HUGE),
    "manifest_place": lambda file, _: file.miswrite(0, 8, b"\xff" * 4),
    "segment_size": lambda file, _: file.miswrite(file.manifest[0], 12, HUGE),
    "segment_place": lambda file, _: file.miswrite(file.manifest[0], 8, b"\xff" * 4),
    "dead_rows": lambda file, segment: file.flip_bit(segment.dead[0]),
    "directory": lambda file, segment: file.flip_bit(segment.image[0]),
    "directory_offsets": miswrite_directory,
    "token_count": lambda file, segment: file.miswrite(segment.image[0], 12, HUGE),
    "lists": flip_lists,
    "page_end": lambda file, segment: file.overwrite(segment.image[1], PAGE_LOWER_AT, b"\2\0"),
    "zeroed_page": lambda file, segment: file.overwrite(segment.image[1], 0, bytes(PAGE_BYTES)),
    "misplaced_page": lambda file, s: file.overwrite(s.image[1], 0, file.page(s.image[2])),
}


class IndexDamage(SimilarityTest):
    # PostgreSQL's own checksums would get there first.
    server_settings = {"ignore_checksum_failure": "on"}

    def test_damage_is_an_error_that_reindex_mends(self):
        files = {}
        for name in DAMAGE:
            self.db.run(
                f"CREATE TABLE {name} AS {names(1, 1500)}",
                f"CREATE INDEX {name}_i ON {name} USING gpuagg (name)",
                f"DELETE FROM {name} WHERE id % 10 = 0",
                f"VACUUM {name}",
                f"INSERT INTO {name} {names(1, 20)}",
            )
            files[name] = self.index_file(f"{name}_i")
        self.cluster.stop()
        for name, file in files.items():
            DAMAGE[name](file, file.segments[0])
        self.cluster.start()
        self.db = self.connect()

        for name in DAMAGE:
            with self.subTest(name):
                for side in SIDES:
                    use_index(self.db, side)
                    with self.assert_sqlstate("XX002"):
                        self.db.run(f"SELECT FROM {name} ORDER BY name <~> {PROBE} LIMIT 1")
                self.db.run(f"DELETE FROM {name} WHERE id % 2 = 0")
                with self.assert_sqlstate("XX002"):
                    self.db.run(f"VACUUM {name}")
                self.db.run(f"REINDEX TABLE {name}")
                self.assert_nearest(source=name)
