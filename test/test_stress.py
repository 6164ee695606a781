"""gpuagg against PostgreSQL inside one snapshot, while others write, roll back and vacuum."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from test.harness.case import workers
from test.harness.session import SqlError
from test.residency import QUERY, ROWS, SOURCE, ResidencyTest

DEADLOCK = "40P01"
QUERIES = [
    QUERY,
    "SELECT k, sum(v) FROM t GROUP BY k",
    "SELECT count(*), sum(n) FROM t",
    f"SELECT w, count(*), max(n) FROM t WHERE v > {ROWS // 2} GROUP BY w",
]


def write(session, chance):
    first = chance.randrange(ROWS)
    rows = f"v BETWEEN {first} AND {first + chance.choice([0, 3, 40])}"
    statement = chance.choice(
        [
            f"UPDATE t SET n = n + 1, k = (k + 1) % 5 WHERE {rows}",
            f"UPDATE t SET w = 'w{chance.randrange(30)}', v = {ROWS} - v WHERE {rows}",
            f"DELETE FROM t WHERE {rows}",
            f"INSERT INTO t {SOURCE}({first}, {first + 14}) i",
            f"SELECT FROM t WHERE {rows} FOR KEY SHARE",
        ]
    )
    try:
        session.run("BEGIN", statement, chance.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
    except SqlError as error:
        if error.sqlstate != DEADLOCK:
            raise
        session.run("ROLLBACK")


def vacuum(session, chance):
    options = chance.choice(["FREEZE off", "FREEZE off", "FREEZE on"])
    session.run(f"VACUUM (TRUNCATE off, {options}) t")


def read(session, chance):
    session.set(workers(chance.choice([0] * 15 + [2])))
    return chance.choice(QUERIES)


class Stress(ResidencyTest):
    def test_no_difference(self):
        self.create_table()
        self.assert_resident()
        before = self.stats()
        finished = threading.Event()

        def actor(number):
            return self.connect(), random.Random(f"{self.options.seed} {number}")

        def keep(action, number):
            session, chance = actor(number)
            while not finished.wait(chance.uniform(0, 0.02)):
                action(session, chance)

        def compare(number, checks):
            session, chance = actor(number)
            for _ in range(checks):
                # Outside a transaction the horizon moves on, and VACUUM can set bits again.
                if finished.wait(chance.uniform(0, 0.02)):
                    return
                session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
                self.assert_same_answer(read(session, chance), session)
                session.run("COMMIT")

        checks = self.options.stress_checks
        with ThreadPoolExecutor(5) as pool:
            others = [pool.submit(keep, a, n) for n, a in enumerate((write, write, vacuum))]
            try:
                list(pool.map(compare, (3, 4), (checks // 2, checks - checks // 2)))
            finally:
                finished.set()
            for other in others:
                other.result()

        after = self.stats()
        self.assertEqual(after["queries"] - before["queries"], checks)
        for counter in ("resident_rows", "streamed_rows", "loaded_rows"):
            self.assertGreater(after[counter], before[counter], counter)
