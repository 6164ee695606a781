"""Generated queries of each family of SQL, and of all families at once."""

from test import test_generated
from test.generator_aggregates import Aggregates
from test.generator_expressions import Expressions
from test.generator_joins import Joins
from test.generator_partitions import Partitions
from test.generator_sets import Sets
from test.harness.answers import difference
from test.harness.case import ClusterTest, workers
from test.harness.session import SqlError


class Everything(Partitions, Sets, Expressions, Joins, Aggregates):
    pass


class Family:
    """`expected` is what some query of a full run must show, besides both sources of rows."""

    expected = frozenset()

    def evidence(self, node):
        return super().evidence(node) + [name for name in self.expected if node.get(name)]

    def test_empty_table(self):
        self.compare(0, self.options.queries // 10, [65536], [1021])

    def test_few_rows_a_batch(self):
        self.compare(67, self.options.queries // 3, [1, 2, 31, 33], [1])

    def test_thousands_of_rows(self):
        paths = self.compare(3001, self.options.queries, [100, 1025, 65536], [3, 16])
        if self.options.queries >= 100:
            self.assertEqual({"Streamed Rows", "Resident Rows", *self.expected} - set(paths), set())


class GeneratedAggregates(Family, test_generated.GeneratedTest):
    generator_type = Aggregates

    def test_many_rows(self):
        self.compare(70_001, self.options.queries // 12, [4099, 65536], [100, 1021])


class GeneratedSets(Family, test_generated.GeneratedTest):
    generator_type = Sets
    expected = {"Grouping Sets"}


class GeneratedExpressions(Family, test_generated.GeneratedTest):
    generator_type = Expressions
    expected = {"Mapped Values"}


class GeneratedJoins(Family, test_generated.GeneratedTest):
    generator_type = Joins
    expected = {"Joins", "Several Joins", "Resident Joins"}

    def evidence(self, node):
        joins = len(node.get("Joins", []))
        shown = {"Several Joins": joins > 1, "Resident Joins": joins and node["Resident Rows"]}
        return super().evidence(node | shown)


class GeneratedPartitions(Family, test_generated.GeneratedTest):
    generator_type = Partitions
    expected = {"All Partitions", "Pruned When Planning", "Pruned When Running"}

    def evidence(self, node):
        read, form = node.get("Tables Read", 0), self.generator.form
        pruned = form and 0 < read < self.generator.leaves
        shown = {
            "All Partitions": read == self.generator.leaves,
            "Pruned When Planning": pruned and form == "constant",
            "Pruned When Running": pruned and form != "constant",
        }
        return super().evidence(node | shown)


class GeneratedMixture(Family, test_generated.GeneratedTest):
    generator_type = Everything
    expected = {"Grouping Sets"}


class GeneratedQueriesHaveOneAnswer(ClusterTest):
    """Checks the generators themselves, with two very different plans of PostgreSQL's."""

    def answer(self, query, hashed):
        self.db.set(workers(3 * hashed))
        self.db.set(
            {"enable_hashagg": hashed, "enable_hashjoin": hashed, "enable_sort": not hashed}
        )
        self.db.set({"enable_partition_pruning": hashed, "enable_nestloop": False})
        self.db.run(query.before)
        try:
            return self.db.query(query.sql)
        except SqlError as error:
            if not query.may_fail:
                raise
            return error.sqlstate

    def compare(self, generator_type, rows, queries):
        generator = generator_type(f"{self.options.seed} {self.id()}")
        self.db.run("SET gpuagg.mode = off", *generator.schema(rows))
        for number in range(queries):
            settings, query = generator.settings(), generator.query()
            with self.subTest(seed=self.options.seed, query=number, settings=settings):
                self.db.set(settings)
                first, second = self.answer(query, False), self.answer(query, True)
                if isinstance(first, str) or isinstance(second, str):
                    self.assertEqual(first, second, query)
                else:
                    problem = difference(first, second, query.ordered, query.picked, query.rounded)
                    self.assertIsNone(problem, query)

    def test_aggregates(self):
        self.compare(Aggregates, 1001, self.options.queries // 3)

    def test_everything(self):
        self.compare(Everything, 1001, self.options.queries // 3)
