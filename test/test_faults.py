"""A fault at each allocation and each call to the device in turn, and faults at random."""

import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from test.harness.case import ClusterTest
from test.harness.cluster import wait_until
from test.harness.process import kill, suspend
from test.harness.session import SqlError

QUERIES = {
    "plain": "SELECT label, sum(v), avg(v * 0.5) FROM t GROUP BY 1 HAVING count(*) > 1",
    "top": "SELECT v % 500, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3",
    "joined": """SELECT upper(u.label), count(DISTINCT t.k), max(t.label), gpu_median(t.v)
        FROM t JOIN u ON u.label = t.label AND u.k = t.k GROUP BY ROLLUP (1)""",
}
SEARCH = "SELECT v FROM t ORDER BY name <~> 'n1234', v LIMIT 3"
LOADS = ["SELECT gpuagg_prewarm('t') >= 0", "SELECT gpuagg_prewarm('t_name_idx') > 0"]
RELATIONS = ["t", "u", "t_name_idx"]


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
        self.answers |= {sql: [("t",)] for sql in LOADS}
        self.db.set({"gpuagg.mode": "force", "enable_seqscan": "off"})
        self.other = self.connect()
        self.addCleanup(self.evict, *RELATIONS)

    def answer(self, sql):
        return sorted(self.db.rows(sql), key=repr)

    def service(self):
        """Its pid, and how many requests it has failed."""
        return self.service_pid(self.other), self.stats(self.other)["failures"]

    def answer_or_be_killed(self, sql):
        """Sends SIGKILL to the service if it stops at an injected hang."""
        pid, logged = self.service_pid(self.other), self.cluster.log.stat().st_size

        def has_hung():
            return b"injected a fault" in self.cluster.log.read_bytes()[logged:]

        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.answer, sql)
            wait_until(lambda: running.done() or has_hung(), "it ends or hangs")
            if has_hung():
                kill(pid)
            return running.result()

    def inject(self, kind, after, sql, cold=True):
        """Returns whether the fault struck. It ends by showing that the device works."""
        if cold:
            self.evict(*RELATIONS)
        else:
            self.db.run(sql)
        before = self.service()
        self.db.set({"gpuagg.fault": "hang" if kind == "kill" else kind})
        self.db.set({"gpuagg.fault_after": after, "gpuagg.mode": "force"})
        try:
            got = self.answer_or_be_killed(sql) if kind == "kill" else self.answer(sql)
            self.assertEqual(got, self.answers[sql], f"{kind} after {after}")
        except SqlError as error:
            # Loading has no plan of PostgreSQL's to fall back on.
            self.assertIn(sql, LOADS, error)
            self.assertRegex(str(error), "could not load|cannot make .* resident")
        self.db.set({"gpuagg.fault": "none"})
        if kind in ("exit", "sticky"):
            # If it came after the answer, it is the next query that meets it, and falls back.
            self.assertEqual(self.answer(QUERIES["plain"]), self.answers[QUERIES["plain"]])
        self.db.set({"gpuagg.mode": "require"})
        self.assertEqual(self.answer(sql), self.answers[sql], f"after {kind} after {after}")
        return self.service() != before

    def stride(self):
        """Starting CUDA again is slow, and it has many more calls, so a GPU gets a sample."""
        return self.options.fault_stride if self.options.device == "gpu" else 1

    def sweep(self, kind, stride=1):
        """Returns how many faults it injected."""
        count = 0
        for sql in self.answers:
            struck = 0
            for after in itertools.count(self.options.seed % stride, stride):
                if not self.inject(kind, after, sql):
                    break
                struck += 1
            self.assertTrue(struck or stride > 1 or sql in LOADS, sql)
            count += struck
        self.report(f"{count} struck")
        return count


class Faults(FaultTest):
    def test_each_allocation(self):
        self.assertGreater(self.sweep("no_memory"), 100)


class FailedLaunches(FaultTest):
    def test_at_calls_to_the_device(self):
        self.assertGreater(self.sweep("exit", self.stride()), 10)


class StickyErrors(FaultTest):
    def test_at_calls_to_the_device(self):
        if self.options.device != "gpu":
            self.skipTest("only CUDA has them")
        self.assertGreater(self.sweep("sticky", self.stride()), 10)
        self.assertIn("unspecified launch failure", self.cluster.log_text())


class RandomFaults(FaultTest):
    def test_faults_in_any_order(self):
        """Each miss lowers the bound on where the next fault of that kind is placed."""
        chance = random.Random(self.options.seed)
        # Starting CUDA again takes up to a second.
        weights = {"no_memory": 3 * self.stride(), "exit": 1, "sticky": 1, "kill": 1}
        bounds, struck = {}, Counter()
        while struck.total() < self.options.faults:
            (kind,) = chance.choices(list(weights), list(weights.values()))
            sql, cold = chance.choice(list(self.answers)), chance.random() < 0.5
            if not (bound := bounds.setdefault((kind, sql, cold), 1024)):
                continue
            after = chance.randrange(bound)
            if self.inject(kind, after, sql, cold):
                struck[kind] += 1
            else:
                bounds[kind, sql, cold] = after
        self.report(f"{struck.total()} struck, {dict(struck)}")


class Overtaking(FaultTest):
    def test_other_queries_pass_one_that_is_held_up_on_the_device(self):
        pid, slow = self.service()[0], self.connect()
        slow.set({"gpuagg.mode": "force", "gpuagg.fault": "hang", "gpuagg.fault_after": 3})
        self.db.set({"gpuagg.mode": "require"})
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(slow.rows, "SELECT k, count(*) FROM u GROUP BY ROLLUP (1)")
            try:
                wait_until(lambda: "injected a fault" in self.cluster.log_text(), "it hangs")
                for sql in (QUERIES["plain"], SEARCH):
                    self.assertEqual(self.answer(sql), self.answers[sql])
                self.assertFalse(running.done())
            finally:
                kill(pid)
            self.assertEqual(len(running.result()), 8)


class Hangs(FaultTest):
    def setUp(self):
        """On a GPU that other tests share, starting CUDA can itself take over two seconds."""
        timeout = "10s" if self.options.device == "gpu" else "2s"
        self.cluster.configure({"gpuagg.service_timeout": timeout})
        self.cluster.control("reload")
        super().setUp()

    def test_a_call_that_never_returns(self):
        self.assertTrue(self.inject("hang", 3, QUERIES["joined"]))
        self.assertIn("has hung for longer", self.cluster.log_text())

    def test_a_call_that_never_returns_while_loading(self):
        self.assertTrue(self.inject("hang", 2, LOADS[0]))

    def test_a_service_that_is_stopped(self):
        pid = self.service()[0]
        suspend(pid)
        self.assertEqual(self.answer(QUERIES["plain"]), self.answers[QUERIES["plain"]])
        wait_until(lambda: self.service()[0] != pid, "there is a new service")
