"""Two clusters as postgres_fdw partitions of a third. docs/operations.md lists these shapes."""

from test.harness.answers import plan_nodes
from test.harness.case import ClusterTest
from test.harness.cluster import running_cluster

COLUMNS = "(region int, kind int, amount numeric, name text)"


class Shards(ClusterTest):
    def add_shard(self, number):
        settings = {"gpuagg.device": self.options.device, "gpuagg.mode": "require"}
        cluster = self.enterContext(running_cluster(self.cluster.installation, settings))
        shard = self.connect(cluster)
        shard.run(
            f"CREATE TABLE sales {COLUMNS}",
            f"""INSERT INTO sales
                SELECT {number} * 10 + i % 10, i % 7, i * 0.25, 'name ' || 2 * i + {number}
                FROM generate_series(1, 100000) i""",
            "CREATE INDEX ON sales USING gpuagg (name)",
            "VACUUM ANALYZE sales",
        )
        self.db.run(
            f"""CREATE SERVER shard{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS
                (host '{cluster.home}', dbname 'postgres',
                extensions 'gpuagg', use_remote_estimate 'on')""",
            f"CREATE USER MAPPING FOR postgres SERVER shard{number}",
            f"""CREATE FOREIGN TABLE sales{number} PARTITION OF sales
                FOR VALUES FROM ({number * 10}) TO ({number * 10 + 10})
                SERVER shard{number} OPTIONS (schema_name 'public', table_name 'sales')""",
        )
        return shard

    def run_counting(self, sql, counter):
        """Returns the rows, and whether each shard's own device did some of the work."""
        before = [self.stats(shard)[counter] for shard in self.shards]
        rows = self.db.rows(sql)
        return rows, [self.stats(s)[counter] > n for s, n in zip(self.shards, before, strict=True)]

    def test_pushed_down_shapes(self):
        self.db.run(
            "CREATE EXTENSION postgres_fdw",
            f"CREATE TABLE sales {COLUMNS} PARTITION BY RANGE (region)",
            "SET enable_partitionwise_aggregate = on",
        )
        self.shards = [self.add_shard(0), self.add_shard(1)]
        self.db.run("CREATE TABLE whole AS SELECT * FROM sales")
        by_kind = "SELECT kind, sum(amount) FROM sales GROUP BY 1 ORDER BY 1"
        for sql, counter, shards in [
            (
                "SELECT region, sum(amount), max(kind) FROM sales GROUP BY 1 ORDER BY 1",
                "queries",
                [True, True],
            ),
            (
                """SELECT kind, sum(part) FROM (
                    SELECT region, kind, sum(amount) part FROM sales GROUP BY 1, 2
                ) s GROUP BY 1 ORDER BY 1""",
                "queries",
                [True, True],
            ),
            (by_kind, "queries", [False, False]),
            (
                "SELECT name <~> 'name 4321' FROM sales ORDER BY 1 LIMIT 5",
                "searches",
                [True, True],
            ),
        ]:
            with self.subTest(sql):
                want = self.db.rows(sql.replace("FROM sales", "FROM whole"))
                self.assertEqual(self.run_counting(sql, counter), (want, shards))

        self.db.set({"gpuagg.mode": "require"})
        kinds = [node["Node Type"] for node in plan_nodes(self.assert_offloads(by_kind))]
        self.assertEqual(kinds.count("Foreign Scan"), 2)
