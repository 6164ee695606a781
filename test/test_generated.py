"""Generated queries under random settings: gpuagg.mode = require against off."""

import collections

from test.generator import Generator
from test.harness.answers import query_in_mode, workers_launched
from test.harness.case import PROBES, STRATEGIES, ClusterTest, workers
from test.harness.session import SqlError

EVIDENCE = ["Streamed Rows", "Resident Rows", "Table Growths", "Top N", "Device Having"]


class GeneratedTest(ClusterTest):
    generator_type = Generator

    def compare(self, rows, queries, batch_sizes, range_sizes, residency=("on", "off")):
        """Returns how many of the queries took each path, such as "Top N" or "Workers"."""
        seed = f"{self.options.seed} {self.id()}"
        generator = self.generator = self.generator_type(seed)
        self.db.run(*generator.schema(rows))
        self.db.set({"gpuagg.range_blocks": generator.random.choice(range_sizes)})
        paths = collections.Counter()
        for number in range(queries):
            if number == queries // 2:
                self.db.run("SET gpuagg.mode = off", *generator.changes(rows))
            settings = {
                **workers(generator.random.choice([0, 0, 0, 1, 3])),
                "gpuagg.batch_rows": generator.random.choice(batch_sizes),
                "gpuagg.strategy": generator.random.choice(["auto"] * 3 + list(STRATEGIES)),
                "gpuagg.probe": generator.random.choice(["auto", *PROBES]),
                "gpuagg.initial_groups": generator.random.choice([0, 0, 1, 50]),
                "gpuagg.residency": generator.random.choice(residency),
                **generator.settings(),
            }
            with self.subTest(seed=self.options.seed, query=number, settings=settings):
                self.db.set(settings)
                paths.update(self.compare_one(generator.query()))
        return paths

    def compare_one(self, query):
        self.db.run(query.before)
        if query.may_fail:
            try:
                query_in_mode(self.db, "off", query.sql)
            except SqlError as error:
                self.assertEqual(error.sqlstate[:2], "22", error)
                with self.assert_sqlstate(error.sqlstate):
                    query_in_mode(self.db, "require", query.sql)
                return ["Error"]
        node = self.assert_offloads(
            query.sql, ordered=query.ordered, picked=query.picked, rounded=query.rounded
        )
        return self.evidence(node)

    def evidence(self, node):
        return [name for name in EVIDENCE if node.get(name)] + ["Workers"] * workers_launched(node)


class GeneratedSmall(GeneratedTest):
    def test_empty_table(self):
        self.compare(0, self.options.queries // 4, [1, 65536], [1021])

    def test_one_row_a_batch(self):
        paths = self.compare(67, self.options.queries, [1, 2, 31, 33], [1])
        self.assertIn("Streamed Rows", paths)


class GeneratedMedium(GeneratedTest):
    def test_thousands_of_rows(self):
        paths = self.compare(3001, self.options.queries * 2, [100, 1025, 65536], [3, 16])
        if self.options.queries >= 100:
            self.assertEqual(set(EVIDENCE) | {"Workers"}, set(paths) - {"Error"})


class GeneratedLargeStreamed(GeneratedTest):
    def test_many_rows(self):
        paths = self.compare(150_001, self.options.queries // 8, [4099, 65536], [1021], ["off"])
        self.assertIn("Streamed Rows", paths)
        self.assertNotIn("Resident Rows", paths)


class GeneratedLargeResident(GeneratedTest):
    def test_many_rows(self):
        paths = self.compare(150_001, self.options.queries // 8, [65536], [100, 1021], ["on"])
        self.assertIn("Resident Rows", paths)
