"""Crashes at random moments while an index is being written, with a standby following."""

import itertools
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from test.harness.cluster import wait_until
from test.harness.process import has_ended
from test.harness.session import SqlError
from test.harness.similarity import SimilarityTest, names

ROWS = 6000
DELETE = f"DELETE FROM t WHERE id % 3 = {{round}} % 3 OR id > {ROWS}"
REFILL = f"INSERT INTO t SELECT * FROM ({names(1, ROWS)}) n WHERE id NOT IN (SELECT id FROM t)"

# Each of these rows is too long for the tail, so it becomes a segment, and every few are merged.
LONG_ROWS = f"""
    INSERT INTO t SELECT {ROWS} + n, string_agg(md5((n * 999 + w)::text), ' ')
    FROM generate_series(1, 16) n, generate_series(1, 150) w GROUP BY n
"""

# The statements that prepare for each kind of work, and the one that is interrupted.
WORK = {
    "build": ([], "REINDEX INDEX {concurrently} i"),
    "insert": ([DELETE], f"INSERT INTO t {names(ROWS + 1, ROWS + 3000)}"),
    "merge": ([], LONG_ROWS),
    "vacuum": ([DELETE], "VACUUM (INDEX_CLEANUP on) t"),
}


class IndexCrashes(SimilarityTest):
    # Pages and WAL reach the files as the work goes on, so a crash finds it half-written.
    server_settings = {
        "shared_buffers": "1MB",
        "maintenance_work_mem": "1MB",
        "wal_buffers": "64kB",
        "wal_writer_delay": "1ms",
        "full_page_writes": "on",
        "wal_keep_size": "256MB",
        "wal_retrieve_retry_interval": "20ms",
    }

    def crash(self, cluster):
        """An immediate shutdown, without the time that it takes to start pg_ctl."""
        postmaster = int((cluster.data / "postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGQUIT)
        wait_until(lambda: has_ended(postmaster), "the server has ended")

    def interrupt(self, sql, seconds):
        """Crashes after that long, and returns True, unless the statement has finished by then."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.db.run, sql)
            if wait([running], seconds).done:
                running.result()
                return False
            self.crash(self.cluster)
        self.db.close()
        self.cluster.start()
        self.db = self.connect()
        return isinstance(running.exception(), SqlError)

    def test_index_agrees_with_the_table_after_each(self):
        chance = random.Random(self.options.seed)
        self.create_table(ROWS)
        standby = self.start_standby()
        reader = self.connect(standby)
        crashes, longest, standby_crashes = Counter(), dict.fromkeys(WORK, 0.2), 0
        for number in itertools.count():
            kind = list(WORK)[crashes.total() % len(WORK)]
            preparation, sql = WORK[kind]
            self.db.run(REFILL, *(each.format(round=number) for each in preparation))
            if chance.random() < 0.5:
                self.db.run("CHECKPOINT")
            sql = sql.format(concurrently=chance.choice(["", "CONCURRENTLY"]))
            start = time.monotonic()
            seconds = chance.uniform(0, longest[kind])
            if not self.interrupt(sql, seconds):
                longest[kind] = min(seconds, time.monotonic() - start)
                continue
            crashes[kind] += 1
            longest[kind] *= 1.3
            if chance.random() < 0.25:
                self.crash(standby)
                standby.start()
                reader, standby_crashes = self.connect(standby), standby_crashes + 1
            # An interrupted concurrent build leaves one of these.
            self.replicate(reader, "DROP INDEX IF EXISTS i_ccnew, i_ccold")
            self.assert_complete()
            self.assert_complete(reader)
            if crashes.total() >= self.options.crashes:
                break
        self.report(f"{dict(crashes)} on the primary, and {standby_crashes} on the standby")
        self.assertNotRegex(self.cluster.log_text() + standby.log_text(), "PANIC|is damaged")
