"""gpuagg_topk() against a lateral join over the sequential scan."""

from test.harness.similarity import BACKEND, PROBE, SERVICE, SimilarityTest, names, use_index

QUERIES = f"ARRAY[{PROBE}, NULL, '', 'Ben Holmer', 'unheard', {PROBE}]"

PARTITIONS = """
    CREATE TABLE t (id int, name text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (500);
    CREATE TABLE middle PARTITION OF t FOR VALUES FROM (500) TO (1500) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE high (name text, id int);
    ALTER TABLE t ATTACH PARTITION high DEFAULT;
"""


class TopK(SimilarityTest):
    def test_k_and_max_distance(self):
        self.create_table()
        self.db.run(f"INSERT INTO t {names(3001, 3100)}")
        for k in (1, 10, 1024):
            self.assertEqual(len(self.assert_topk(QUERIES, k).rows), 5 * k)
        self.assertEqual(len(self.assert_topk(QUERIES, 10000, sides=[BACKEND]).rows), 5 * 3100)
        exact = self.db.value(f"SELECT name <~> {PROBE} FROM t ORDER BY 1 OFFSET 20 LIMIT 1")
        for most in ("0", "0.5", f"{exact}::real", "1", "7", "'NaN'::real"):
            self.assert_topk(QUERIES, 200, most=most)
        self.assert_topk(QUERIES, 200, most="-0.1", sides=[BACKEND])

    def test_more_queries_than_one_batch(self):
        self.create_table(40)
        self.assert_topk("ARRAY(SELECT name_of(g) FROM generate_series(1, 300) g)", 1000)
        use_index(self.db, SERVICE)
        queries = "ARRAY(SELECT name FROM t, generate_series(1, 500) g ORDER BY g, id)"
        with self.assert_searched_in(SERVICE):
            rows = self.db.rows(f"SELECT * FROM gpuagg_topk('i', {queries}, 1)")
        self.assertEqual([int(row[0]) for row in rows], list(range(1, 20001)))
        self.assertEqual([row[1:] for row in rows], [row[1:] for row in rows[:40]] * 500)
        self.assertEqual({row[3] for row in rows}, {"0"})

    def test_a_batch_searches_again_while_the_next_is_on_the_device(self):
        self.db.run(
            PARTITIONS,
            f"INSERT INTO t SELECT id * 40, name FROM ({names(1, 50)}) s",
            "CREATE INDEX i ON t USING gpuagg (name)",
            "DELETE FROM t WHERE id % 3 = 0",
        )
        self.assert_topk("ARRAY(SELECT name_of(g) FROM generate_series(1, 8000) g)", 2)

    def test_arrays(self):
        self.db.run(
            "CREATE TABLE t AS SELECT ARRAY[g % 7, g % 11, g]::int8[] tags "
            "FROM generate_series(1, 500) g",
            "CREATE INDEX i ON t USING gpuagg (tags)",
        )
        queries = "ARRAY['{1,2}', '{}', '{3,NULL,3,400}', '{{1},{5}}']"
        self.assert_topk(queries, 9, distance="tags <~> query::int8[]")

    def test_dead_rows(self):
        self.create_table()
        self.db.run("VACUUM t", f"DELETE FROM t WHERE name <~> {PROBE} < 0.95")
        self.assert_topk(QUERIES, 10)
        self.db.run("VACUUM (INDEX_CLEANUP off) t")
        self.assert_topk(QUERIES, 10)
        self.db.run("VACUUM t", f"INSERT INTO t {names(4000, 4500)}")
        self.assert_topk(QUERIES, 10)

    def test_heap_only_updates_give_the_live_tid(self):
        self.db.run(
            "CREATE TABLE t (id int, name text) WITH (fillfactor = 30)",
            f"INSERT INTO t {names(1, 300)}",
            "CREATE INDEX i ON t USING gpuagg (name)",
        )
        for statement in ("UPDATE t SET id = -id", "VACUUM t"):
            self.db.run(statement)
            self.assert_topk(QUERIES, 10)
        self.assertEqual([segment.rows for segment in self.index_file().segments], [300])

    def test_snapshots(self):
        self.create_table()
        self.db.run("VACUUM t")
        writer = self.connect()
        self.db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = self.assert_topk(QUERIES, 10)
        writer.run("BEGIN", f"UPDATE t SET name = {PROBE} WHERE id % 2 = 0")
        self.assertNotEqual(self.assert_topk(QUERIES, 10, session=writer), before)
        self.assertEqual(self.assert_topk(QUERIES, 10), before)
        writer.run("COMMIT", "VACUUM t")
        self.assertEqual(self.assert_topk(QUERIES, 10), before)

    def test_serializable_transactions_conflict(self):
        self.create_table(100)
        reads = [f"SELECT FROM gpuagg_topk('i', ARRAY[{PROBE}], 1)"]
        reads.append(f"SELECT FROM t ORDER BY name <~> {PROBE} LIMIT 1")
        for read in reads:
            sessions = [self.connect(), self.connect()]
            for session in sessions:
                use_index(session, BACKEND)
                session.run("BEGIN ISOLATION LEVEL SERIALIZABLE", read)
            with self.assert_sqlstate("40001"):
                for statement in (f"INSERT INTO t VALUES (0, {PROBE})", "COMMIT"):
                    for session in sessions:
                        session.run(statement)

    def test_partitions(self):
        self.db.run(PARTITIONS, f"INSERT INTO t {names(1, 2000)}")
        self.db.run("CREATE INDEX i ON t USING gpuagg (name)", "DELETE FROM t WHERE id % 3 = 0")
        leaves = {row[1] for row in self.assert_topk(QUERIES, 30).rows}
        self.assertEqual(leaves, {"low", "even", "odd", "high"})
        self.assert_searches(f"SELECT id, name <~> {PROBE} FROM t ORDER BY 2, 1 LIMIT 30")
        self.assert_searches(f"SELECT name <~> {PROBE} FROM t ORDER BY 1 LIMIT 30")
        self.db.run("ALTER TABLE t DETACH PARTITION middle")
        self.assertEqual({row[1] for row in self.assert_topk(QUERIES, 30).rows}, {"low", "high"})

    def test_partial_index_on_an_expression(self):
        self.db.run(
            f"CREATE TABLE t AS {names(1, 900)}",
            "CREATE INDEX i ON t USING gpuagg (reverse(name)) WHERE id % 4 = 0",
        )
        self.assert_topk(
            QUERIES, 9, source="t WHERE id % 4 = 0", distance="reverse(name) <~> query"
        )


class TopKPrivileges(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.db.run("DROP ROLE IF EXISTS clerk; CREATE ROLE clerk")
        self.db.run("GRANT USAGE ON SCHEMA scratch TO clerk")
        self.clerk = self.connect()
        self.clerk.run("SET ROLE clerk")

    def assert_denied(self, index="i"):
        for call in (f"gpuagg_topk('{index}', {QUERIES}, 1)", f"gpuagg_prewarm('{index}')"):
            with self.assert_sqlstate("42501"):
                self.clerk.run(f"SELECT {call}")

    def test_needs_select_on_the_table(self):
        self.create_table()
        self.assert_denied()
        self.db.run("GRANT SELECT (id), INSERT, UPDATE ON t TO clerk")
        self.assert_denied()
        self.db.run("GRANT SELECT ON t TO clerk")
        self.assert_topk(QUERIES, 10, session=self.clerk)

    def test_row_security(self):
        self.create_table()
        self.db.run("GRANT SELECT ON t TO clerk", "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        self.db.run("VACUUM t")
        self.assertEqual(self.assert_topk(QUERIES, 10, session=self.clerk).rows, [])
        self.db.run("CREATE POLICY few ON t USING (id % 200 = 1)")
        self.assertEqual(len(self.assert_topk(QUERIES, 20, session=self.clerk).rows), 5 * 15)
        self.assertEqual(len(self.assert_nearest(limit="", session=self.clerk).rows), 15)
        self.assertEqual(len(self.assert_topk(QUERIES, 20).rows), 5 * 20)

        self.db.run("ALTER TABLE t OWNER TO clerk")
        self.assertEqual(len(self.assert_topk(QUERIES, 20, session=self.clerk).rows), 5 * 20)
        self.db.run("ALTER TABLE t FORCE ROW LEVEL SECURITY")
        self.assertEqual(len(self.assert_topk(QUERIES, 20, session=self.clerk).rows), 5 * 15)
        self.clerk.run("SET row_security = off")
        self.assert_denied()

    def test_the_named_table_s_rights_cover_its_partitions(self):
        self.db.run(PARTITIONS, f"INSERT INTO t {names(1, 2000)}")
        self.db.run(
            "CREATE INDEX i ON t USING gpuagg (name)",
            "GRANT SELECT ON t TO clerk",
            "ALTER TABLE low ENABLE ROW LEVEL SECURITY",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY few ON t USING (id % 100 = 1)",
        )
        self.assertEqual(len(self.assert_topk(QUERIES, 30, session=self.clerk).rows), 5 * 20)
        self.assert_denied("low_name_idx")

    def test_an_inheriting_table_lends_no_rows(self):
        self.create_table(300)
        self.db.run(
            "CREATE TABLE child () INHERITS (t)",
            f"INSERT INTO child {names(1001, 1300)}",
            "GRANT SELECT ON t TO clerk",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY few ON t USING (id > 295)",
        )
        found = self.assert_topk(QUERIES, 30, source="ONLY t", session=self.clerk)
        self.assertEqual(len(found.rows), 5 * 5)
