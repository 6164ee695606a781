"""Many clients grouping, joining, searching, writing and altering at once, with little memory."""

import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait

from test.harness.answers import difference, query_in_mode
from test.harness.case import ClusterTest, workers
from test.harness.process import memory_bytes

CLIENTS = 64
WRITERS = 16
ROWS = "SELECT i % 7, i, 'label ' || i % 300, 'name ' || i FROM generate_series({0}, {1}) i"
SHORT = "SELECT kind, count(*) FROM u GROUP BY 1"
READS = [
    SHORT,
    "SELECT label, count(*), sum(v) FROM t GROUP BY 1",
    "SELECT upper(label), count(DISTINCT k), gpu_median(v) FROM t GROUP BY ROLLUP (1)",
    "SELECT u.kind, min(t.name), count(*) FROM t JOIN u ON u.label = t.label GROUP BY 1",
    "SELECT t.k, count(*) FROM u JOIN t ON u.label = t.label AND t.v % 50 = u.kind GROUP BY 1",
    "SELECT name <~> 'name 1234' FROM t ORDER BY 1 LIMIT 10",
]

# Each writer has rows of its own, so a deadlock cannot be the fault of these statements.
ROWS_EACH = 320
WRITES = [
    "UPDATE t SET label = 'label ' || v % 400, name = name || 'x' WHERE v BETWEEN {0} AND {1}",
    f"DELETE FROM t WHERE v BETWEEN {{0}} AND {{1}}; INSERT INTO t {ROWS}",
    "UPDATE u SET kind = (kind + 1) % 9 WHERE label = 'label {0}'",
    "VACUUM t, u",
    "SELECT gpuagg_evict('t'), gpuagg_evict('t_name_idx')",
    "ALTER TABLE u ALTER kind TYPE int8; ALTER TABLE u ALTER kind TYPE int4",
    "REINDEX INDEX t_name_idx",
]

# A shorter run is over before the processes have reached their working size.
SECONDS_TO_SETTLE = 60


class Load(ClusterTest):
    server_settings = {"gpuagg.memory_limit": "8MB", "deadlock_timeout": "100ms"}

    def write(self, session, chance, number):
        first = number * ROWS_EACH + 1 + chance.randrange(ROWS_EACH - 20)
        session.run(chance.choice(WRITES).format(first, first + 20))

    def read(self, session, chance, _):
        """PostgreSQL's plan goes first, so the time of gpuagg's includes no wait for a lock."""
        sql = chance.choice(READS)
        session.set(workers(chance.choice([0] * 7 + [2]) if sql != SHORT else 0))
        session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        want = query_in_mode(session, "off", sql)
        start = time.monotonic()
        got = query_in_mode(session, "force", sql)
        self.milliseconds[sql == SHORT].append((time.monotonic() - start) * 1000)
        session.run("COMMIT")
        self.assertIsNone(difference(want, got), sql)

    def client(self, number):
        chance = random.Random(f"{self.options.seed} {number}")
        step, session, steps = self.write if number < WRITERS else self.read, self.all[number], 0
        try:
            while steps < 2 or time.monotonic() < self.end:
                step(session, chance, number)
                steps += 1
        except Exception:
            self.end = 0
            session.close()
            raise
        return steps

    def run_clients(self, service):
        """Returns how many steps they took, and each second's private memory in megabytes."""
        samples = []
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.client, number) for number in range(CLIENTS)]
            while wait(clients, timeout=1).not_done and self.end:
                backends = sum(memory_bytes(session.pid) for session in self.all)
                samples.append((memory_bytes(service) >> 20, backends >> 20))
        return sum(client.result() for client in clients), samples

    def assert_flat(self, who, megabytes):
        fifth = len(megabytes) // 5
        medians = [statistics.median_low(megabytes[n * fifth :][:fifth]) for n in range(5)]
        self.report(f"MB in the {who}, by fifth of the run: {medians}")
        self.assertLess(medians[-1], medians[1] * 1.2 + 16)

    def test_answers_stay_right_and_nothing_leaks(self):
        self.db.run(
            f"CREATE TABLE t (k, v, label, name) AS {ROWS.format(1, WRITERS * ROWS_EACH)}",
            "CREATE TABLE u AS SELECT i % 9 kind, 'label ' || i label "
            "FROM generate_series(1, 350) i",
            "CREATE INDEX ON t USING gpuagg (name)",
            "VACUUM ANALYZE t, u",
        )
        service = self.service_pid()
        self.all = [self.connect() for _ in range(CLIENTS)]
        self.milliseconds = defaultdict(list)
        self.end = time.monotonic() + self.options.load_seconds
        steps, samples = self.run_clients(service)

        stats = self.stats()
        self.report(
            f"{steps} steps; on the device {stats['queries']} groupings, "
            f"{stats['searches']} searches and {stats['failures']} failures"
        )
        for short, times in self.milliseconds.items():
            self.report(
                f"{len(times)} {'short' if short else 'other'} reads, "
                f"median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms"
            )
        self.assertEqual(self.service_pid(), service)
        self.assertGreater(min(stats["queries"], stats["searches"]), 0)
        if self.options.load_seconds >= SECONDS_TO_SETTLE:
            for who, sizes in zip(("service", "backends"), zip(*samples, strict=True), strict=True):
                self.assert_flat(who, sizes)
        self.evict("t", "u", "t_name_idx")
