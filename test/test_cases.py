"""The faults in cases/: groupby.sql streamed and resident, and similarity.sql on either side."""

import re
from pathlib import Path

from test.harness.answers import gpuagg_nodes, query_in_mode
from test.harness.case import ClusterTest
from test.harness.install import pg_major
from test.harness.similarity import BACKEND, SIDES, SimilarityTest

PREWARM = """
    SELECT gpuagg_prewarm(oid) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'scratch'::regnamespace
"""


class CaseTest(ClusterTest):
    def run_case(self, lines):
        in_transaction = False
        for line in lines:
            if line.startswith("SELECT"):
                sql, _, expectation = line.rpartition(";")
                with self.subTest(sql):
                    self.check_query(sql, expectation.strip(" -"))
                continue
            self.db.set({"gpuagg.mode": "force"})
            self.db.run(line if pg_major() >= 18 else line.replace("VIRTUAL", "STORED"))
            in_transaction = line == "BEGIN;" or (in_transaction and line != "COMMIT;")
            if line.startswith("INSERT") and not in_transaction:
                self.after_insert()

    def after_insert(self):
        pass

    def check_query(self, sql, expectation):
        if not expectation:
            self.assert_offloads(sql, ordered=True)
            return
        self.assert_same_answer(sql, mode="force", ordered=True)
        fallbacks = ["Fallback" in node for node in gpuagg_nodes(self.db.explain(sql))]
        self.assertEqual(fallbacks, [True] if expectation == "falls back" else [])
        with self.assert_sqlstate("0A000"):
            query_in_mode(self.db, "require", sql)


class CasesStreamed(CaseTest):
    server_settings = {"gpuagg.residency": "off"}


class CasesResident(CaseTest):
    def after_insert(self):
        tables = self.db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'scratch'")
        self.db.run(f"VACUUM {', '.join(name for (name,) in tables)}", PREWARM)


class CasesOfSimilarity(SimilarityTest):
    def run_case(self, lines):
        for line in lines:
            if target := re.fullmatch(r"-- index: (\w+)\((.*)\)", line):
                table, key = target.groups()
                self.db.run(f"CREATE INDEX i ON {table} USING gpuagg ({key} gpuagg_trgm_ops)")
            elif line.startswith("SELECT"):
                sql, _, expectation = line.rpartition(";")
                sides = {"": SIDES, "backend": [BACKEND], "no search": []}[expectation.strip(" -")]
                with self.subTest(sql):
                    self.assert_searches(sql, sides=sides)
            else:
                self.db.run(line)


def add_cases(file, *owners):
    text = (Path(__file__).parent / "cases" / file).read_text()
    for case in re.split(r"(?m)^-- case: ", text)[1:]:
        title, *lines = filter(None, case.splitlines())
        for owner in owners:
            setattr(owner, f"test_{title.split()[0]}", lambda self, x=lines: self.run_case(x))


add_cases("groupby.sql", CasesStreamed, CasesResident)
add_cases("similarity.sql", CasesOfSimilarity)
