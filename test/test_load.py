"""Many clients grouping, joining, searching, writing and altering at once, with little memory."""

import random
from concurrent.futures import ThreadPoolExecutor

from test.harness.case import ClusterTest, workers
from test.harness.cluster import wait_until
from test.harness.session import SqlError

CLIENTS = 64
DEADLOCK = "40P01"
ROWS = "SELECT i % 7, i, 'label ' || i % 300, 'name ' || i FROM generate_series({}, {}) i"
READS = [
    "SELECT label, count(*), sum(v) FROM t GROUP BY 1",
    "SELECT upper(label), count(DISTINCT k), gpu_median(v) FROM t GROUP BY ROLLUP (1)",
    "SELECT u.kind, min(t.name), count(*) FROM t JOIN u ON u.label = t.label GROUP BY 1",
    "SELECT t.k, count(*) FROM u JOIN t ON u.label = t.label AND t.v % 50 = u.kind GROUP BY 1",
    "SELECT name <~> 'name 1234' FROM t ORDER BY 1 LIMIT 10",
]
WRITES = [
    "UPDATE t SET label = 'label ' || v % 400, name = name || 'x' WHERE v BETWEEN {0} AND {1}",
    "DELETE FROM t WHERE v BETWEEN {0} AND {1}",
    f"INSERT INTO t {ROWS}",
    "UPDATE u SET kind = (kind + 1) % 9 WHERE label = 'label {0}'",
    "VACUUM t, u",
    "SELECT gpuagg_evict('t'), gpuagg_evict('t_name_idx')",
    "ALTER TABLE u ADD extra int DEFAULT {0}; ALTER TABLE u DROP extra",
    "REINDEX INDEX t_name_idx",
]


class Load(ClusterTest):
    server_settings = {"gpuagg.memory_limit": "8MB", "deadlock_timeout": "100ms"}

    def client(self, number):
        chance = random.Random(f"{self.options.seed} {number}")
        session = self.sessions[number]
        for _ in range(max(self.options.stress_checks // CLIENTS, 2)):
            first = chance.randrange(5000)
            try:
                if number % 4 == 0:
                    session.run(chance.choice(WRITES).format(first, first + 20))
                    continue
                session.set(workers(chance.choice([0] * 7 + [2])))
                session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
                self.assert_same_answer(chance.choice(READS), session, mode="force")
                session.run("COMMIT")
            except SqlError as error:
                # The writers' own locks can form a cycle, which PostgreSQL breaks.
                if error.sqlstate != DEADLOCK:
                    raise
                session.run("ROLLBACK")

    def is_empty_once_evicted(self):
        self.db.run("SELECT gpuagg_evict('t'), gpuagg_evict('u'), gpuagg_evict('t_name_idx')")
        return self.memory_used() == 0

    def test_answers_stay_right_and_nothing_leaks(self):
        self.db.run(
            f"CREATE TABLE t (k, v, label, name) AS {ROWS.format(1, 5000)}",
            "CREATE TABLE u AS SELECT i % 9 kind, 'label ' || i label "
            "FROM generate_series(1, 350) i",
            "CREATE INDEX ON t USING gpuagg (name)",
            "VACUUM ANALYZE t, u",
        )
        service = self.db.value("SELECT service_pid FROM gpuagg_status()")
        self.sessions = [self.connect() for _ in range(CLIENTS)]
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.client, range(CLIENTS)))
        self.assertEqual(self.db.value("SELECT service_pid FROM gpuagg_status()"), service)
        self.assertGreater(min(self.stats()["queries"], self.stats()["searches"]), 0)
        wait_until(self.is_empty_once_evicted, "the device's memory is all free", 30)
