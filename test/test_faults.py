"""A fault at each allocation and each call to the device in turn."""

import itertools

from test.harness.answers import gpuagg_nodes
from test.harness.case import ClusterTest
from test.harness.cluster import suspend, wait_until

QUERIES = {
    "plain": "SELECT label, sum(v), avg(v * 0.5) FROM t GROUP BY 1 HAVING count(*) > 1",
    "top": "SELECT v % 500, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3",
    "joined": """SELECT upper(u.label), count(DISTINCT t.k), max(t.label), gpu_median(t.v)
        FROM t JOIN u ON u.label = t.label AND u.k = t.k GROUP BY ROLLUP (1)""",
}
SEARCH = "SELECT v FROM t ORDER BY name <~> 'n1234', v LIMIT 3"


class FaultTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            """CREATE TABLE t AS SELECT i % 7 k, i v, 'l' || i % 11 label, 'n' || i AS name
                FROM generate_series(1, 3000) i""",
            "CREATE TABLE u AS SELECT i % 7 k, 'l' || i % 5 label FROM generate_series(1, 70) i",
            "CREATE INDEX ON t USING gpuagg (name)",
            "VACUUM ANALYZE t, u",
            "SET gpuagg.mode = off",
        )
        self.answers = {sql: self.answer(sql) for sql in [*QUERIES.values(), SEARCH]}
        self.db.set({"gpuagg.mode": "force", "enable_seqscan": "off"})
        self.other = self.connect()
        self.addCleanup(wait_until, self.is_empty_once_evicted, "the device is empty", 30)

    def answer(self, sql):
        return sorted(self.db.rows(sql), key=repr)

    def service(self):
        """Its pid, and how many requests it has failed."""
        pid = self.other.value("SELECT service_pid FROM gpuagg_status()")
        return pid, self.stats(self.other)["failures"]

    def is_empty_once_evicted(self):
        self.db.run("SELECT gpuagg_evict('t'), gpuagg_evict('u'), gpuagg_evict('t_name_idx')")
        return self.other.value("SELECT memory_used FROM gpuagg_status()") == "0"

    def inject(self, kind, after, sql):
        """Returns whether the fault struck. It ends by showing that the device works."""
        wait_until(self.is_empty_once_evicted, "the device's memory is all free", 30)
        before = self.service()
        self.db.set({"gpuagg.fault": kind, "gpuagg.fault_after": after})
        self.assertEqual(self.answer(sql), self.answers[sql], f"{kind} after {after}")
        self.db.set({"gpuagg.fault": "none"})
        self.assertEqual(self.answer(sql), self.answers[sql], f"after {kind} after {after}")
        nodes = gpuagg_nodes(self.db.explain(sql))
        self.assertEqual(["Fallback" in node for node in nodes], [False] * (sql != SEARCH))
        return self.service() != before

    def sweep(self, kind, stride=1):
        """Returns how many faults it injected."""
        count = 0
        for sql in self.answers:
            struck = 0
            for after in itertools.count(self.options.seed % stride, stride):
                if not self.inject(kind, after, sql):
                    break
                struck += 1
            self.assertGreater(struck + (stride > 1), 0, sql)
            count += struck
        return count


class Faults(FaultTest):
    def test_each_allocation(self):
        self.assertGreater(self.sweep("no_memory"), 100)

    def test_calls_to_the_device(self):
        """Starting CUDA again is slow, and it has many more calls, so a GPU gets a sample."""
        self.assertGreater(self.sweep("exit", 23 if self.options.device == "gpu" else 1), 10)


class Hangs(FaultTest):
    server_settings = {"gpuagg.service_timeout": "2s"}

    def test_a_call_that_never_returns(self):
        self.assertTrue(self.inject("hang", 3, QUERIES["joined"]))
        self.assertIn("has hung for longer", self.cluster.log_text())

    def test_a_service_that_is_stopped(self):
        pid = self.service()[0]
        suspend(int(pid))
        self.assertEqual(self.answer(QUERIES["plain"]), self.answers[QUERIES["plain"]])
        wait_until(lambda: self.service()[0] != pid, "there is a new service")
