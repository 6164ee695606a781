"""Partitions that are pruned while the query runs."""

from test.directed import DirectedTest
from test.harness.answers import workers_launched
from test.harness.case import workers

PROCESSES = (
    workers(0),
    workers(2),
    workers(2) | {"parallel_leader_participation": "off"},
)


class Partitions(DirectedTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            "CREATE TABLE parted (LIKE fact) PARTITION BY LIST (y)",
            "CREATE TABLE low PARTITION OF parted FOR VALUES IN (0, 1)",
            "CREATE TABLE middle PARTITION OF parted FOR VALUES IN (2, 3)",
            "CREATE TABLE high (wide numeric, n int, s text, y int, x int, id int)",
            "ALTER TABLE parted ATTACH PARTITION high FOR VALUES IN (4, 5, 6)",
            "INSERT INTO parted TABLE fact",
            "ANALYZE parted",
        )

    def test_pruning_at_run_time(self):
        self.db.set({"plan_cache_mode": "force_generic_plan"})
        select = (
            "SELECT nonzero(x + 1), count(*), max(s) FROM parted WHERE y {} GROUP BY ROLLUP (1)"
        )
        for number, settings in enumerate(PROCESSES):
            self.db.set(settings)
            for sql, tables in (
                (select.format("IN ((SELECT 1), (SELECT 5))"), 2),
                (select.format("= (SELECT 9)"), 0),
                (select.format("= current_setting('max_parallel_workers_per_gather')::int"), 1),
                (select.format("= current_setting('port')::int"), 0),
            ):
                node = self.assert_reads_tables(sql)
                self.assertEqual(node["Tables Read"], tables, sql)
                self.assertEqual(workers_launched(node) > 0, number > 0 and tables > 0, sql)

    def test_pruning_at_each_rescan(self):
        sql = "SELECT o, (SELECT sum({}) FROM parted WHERE y = o) FROM generate_series(-1, 7) o"
        self.assertEqual(self.assert_reads_tables(sql.format("nonzero(id + o)"))["Tables Read"], 7)
        self.assert_falls_back(sql.format("wide"))

    def test_joined_side_that_is_pruned_away(self):
        for settings in PROCESSES:
            self.db.set(settings)
            node = self.assert_reads_tables(
                """SELECT p.s, count(*) FROM fact f
                    LEFT JOIN parted p ON p.id = f.id AND p.y = (SELECT 9) GROUP BY 1"""
            )
            self.assertEqual(node["Tables Read"], 1)

    def test_fallback(self):
        for settings in PROCESSES:
            self.db.set(settings | {"enable_partitionwise_aggregate": "on"})
            self.assert_falls_back(
                "SELECT y, sum(wide) FROM parted WHERE y < (SELECT 4) GROUP BY y"
            )
