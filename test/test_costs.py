"""What gpuagg.mode = auto chooses, where the sweep has measured that the choice matters."""

from test.harness.answers import gpuagg_nodes, plan_nodes
from test.harness.case import ClusterTest, workers

ROWS = 300_000


class Costs(ClusterTest):
    server_settings = {
        "max_parallel_workers_per_gather": 0,
        "work_mem": "64MB",
        "autovacuum": "off",
    }

    @classmethod
    def setUpClass(cls):
        with cls.cluster.connect() as session:
            session.run(
                f"""CREATE TABLE sales AS SELECT i id, abs(hashint4(i) % 1000) customer, i % 12 k,
                    md5(i::text) token, 'city ' || i % 50 city FROM generate_series(1, {ROWS}) i""",
                "CREATE UNIQUE INDEX ON sales (id)",
                "CREATE INDEX ON sales (customer)",
                "VACUUM ANALYZE sales",
            )

    def setUp(self):
        super().setUp()
        self.db.run("SELECT gpuagg_evict('sales')")

    def choice(self, sql):
        nodes = gpuagg_nodes(self.db.explain(sql, "COSTS"))
        if not nodes:
            return "PostgreSQL"
        feeds = [n for n in plan_nodes(nodes[0]) if n.get("Custom Plan Provider") == "GpuFeed"]
        return "child plan" if "Plans" in feeds[0] else "table"

    def prewarm(self):
        self.db.run("SELECT gpuagg_prewarm('sales')")

    def test_cold_table_is_loaded_by_a_query_that_reads_all_of_it(self):
        self.assert_offloads("SELECT k, sum(id) FROM sales GROUP BY 1", mode="auto")
        self.assertEqual(self.db.value("SELECT min(rows) FROM gpuagg_resident"), str(ROWS))

    def test_cold_table_is_not_loaded_in_place_of_a_scattered_index_scan(self):
        sql = "SELECT k, sum(id) FROM sales WHERE customer < 10 GROUP BY 1"
        self.assertIn("Bitmap Heap Scan", str(self.db.explain(sql, "COSTS")))
        self.assertEqual(self.choice(sql), "PostgreSQL")

    def test_small_query_is_offloaded_only_where_its_table_has_been_used(self):
        sql = "SELECT k, sum(id) FROM sales WHERE customer < 20 GROUP BY 1"
        self.prewarm()
        self.assertEqual(self.choice(sql), "table")
        self.assertEqual(self.choice("SELECT sum(k) FROM sales WHERE id < 10"), "PostgreSQL")
        self.assertEqual(self.assert_offloads(sql, mode="auto")["Resident Rows"], ROWS)
        self.assertEqual(gpuagg_nodes(self.connect().explain(sql, "COSTS")), [])
        self.db.run("SELECT gpuagg_evict('sales')")
        self.assertEqual(self.choice(sql), "PostgreSQL")

    def test_nested_loop_pays_for_each_page_that_it_returns_to(self):
        self.db.run(
            "CREATE TABLE few AS SELECT generate_series(1, 100) customer",
            "ANALYZE few",
            "SET random_page_cost = 1; SET enable_hashjoin = off; SET enable_mergejoin = off",
        )
        sql = "SELECT k, count(*) FROM few JOIN sales USING (customer) GROUP BY 1"
        self.assertEqual(self.choice(sql), "table")
        self.assertEqual(
            self.choice(sql.replace("USING (customer)", "ON id = few.customer")), "PostgreSQL"
        )

    def test_limit_lets_an_index_stop_early(self):
        self.prewarm()
        sql = "SELECT id, sum(k) FROM sales GROUP BY 1"
        self.assertEqual(self.choice(sql), "table")
        self.assertEqual(self.choice(f"{sql} ORDER BY 1"), "table")
        self.assertEqual(self.choice(f"{sql} ORDER BY 1 LIMIT 10"), "PostgreSQL")
        self.assertEqual(self.choice(f"{sql} ORDER BY 2, 1 LIMIT 10"), "table")

    def test_limit_above_a_window_does_not_count(self):
        self.prewarm()
        sql = "SELECT customer, rank() OVER (ORDER BY sum(k)) FROM sales GROUP BY 1 LIMIT 1"
        self.assertEqual(self.choice(sql), "table")

    def test_text_is_ranked_only_if_it_repeats(self):
        self.prewarm()
        self.db.set({"gpuagg.mode": "auto"})
        least = "SELECT k, min(token{}) FROM sales GROUP BY 1"
        self.assertEqual(self.choice(least.format("")), "table")
        self.assertEqual(self.choice(least.format("::char(32)")), "PostgreSQL")
        grouped = "SELECT k, mode() WITHIN GROUP (ORDER BY city) FROM sales GROUP BY 1"
        self.assertEqual(self.choice(grouped), "table")

    def test_function_of_text_that_seldom_repeats_is_not_run_by_one_process(self):
        self.db.run(
            "CREATE TABLE parts (LIKE sales) PARTITION BY HASH (id)",
            *(
                f"CREATE TABLE p{n} PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
                for n in range(2)
            ),
            "INSERT INTO parts TABLE sales",
            "VACUUM ANALYZE parts",
        )
        self.db.set(workers(4) | {"gpuagg.mode": "force"})
        sql = "SELECT substring({} FROM '[0-9]+'), count(*) FROM parts GROUP BY 1"
        self.assertEqual(self.choice(sql.format("token")), "child plan")
        self.assertEqual(self.choice(sql.format("city")), "table")

    def test_small_scan_starts_no_workers(self):
        self.db.run("CREATE TABLE few WITH (parallel_workers = 4) AS TABLE sales LIMIT 20000")
        self.db.set({"gpuagg.mode": "force", "max_parallel_workers_per_gather": 4})
        node = self.offloaded_node("SELECT k, count(*) FROM few GROUP BY 1")
        self.assertEqual([n["Workers Launched"] for n in node["Plans"]], [0])
