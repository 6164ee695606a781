"""Joins whose probes are batched, against the same joins by sequential scans."""

import random
from concurrent.futures import ThreadPoolExecutor

from test.harness.answers import plan_nodes
from test.harness.case import workers
from test.harness.cluster import wait_until
from test.harness.similarity import SERVICE, SimilarityTest, names, scan_sequentially, use_index

PROBES = 40


def nearest(probe="a.q", where="true", limit="LIMIT 3", source="t"):
    return f"SELECT id, name <-> ({probe}) AS d FROM {source} WHERE {where} ORDER BY 2 {limit}"


def lateral(inner=None, outer="a"):
    return f"SELECT a.n, m.d FROM {outer} CROSS JOIN LATERAL ({inner or nearest()}) m"


def scalar(probe="a.q"):
    return f"(SELECT name <-> ({probe}) FROM t ORDER BY 1 LIMIT 1)"


class JoinTest(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.create_table(600)
        self.db.run(
            f"""CREATE TABLE a AS SELECT n, n % 4 AS k,
                CASE WHEN n <> 7 THEN overlay(name_of(n * 89 / 3) PLACING 'x' FROM 6) END AS q
            FROM generate_series(1, {PROBES}) n""",
            "ANALYZE a",
        )

    def batching_nodes(self, sql):
        nodes = plan_nodes(self.db.explain(sql)["Plan"])
        return [node for node in nodes if node.get("Custom Plan Provider") == "GpuProbes"]

    def assert_same(self, sql):
        """Returns the GpuProbes nodes, and how many probes and launches the device had."""
        want = scan_sequentially(self.db, sql)
        use_index(self.db, SERVICE)
        self.db.run("RESET enable_sort")
        before = self.stats()
        self.assertCountEqual(self.db.rows(sql), want.rows, sql)
        after = self.stats()
        self.assertEqual(after["failures"], before["failures"])
        spent = [after[name] - before[name] for name in ("searches", "search_launches")]
        return self.batching_nodes(sql), *spent

    def assert_batched(self, sql):
        nodes, searches, launches = self.assert_same(sql)
        self.assertTrue(nodes, sql)
        self.assertGreater(searches, 2 * launches, sql)
        return nodes


class FuzzyJoins(JoinTest):
    def test_each_form(self):
        for sql in [
            lateral(),
            f"SELECT a.n, m.d FROM a LEFT JOIN LATERAL ({nearest(where='name % a.q')}) m ON true",
            f"SELECT n, {scalar()} FROM a",
            "SELECT n, ARRAY(SELECT name <#> q FROM t ORDER BY 1 LIMIT 3) FROM a",
            f"SELECT json_array_length(json_agg(n)), {scalar()} FROM a GROUP BY q",
            "SELECT n, id FROM a JOIN t ON q % name",
            "SELECT n, id FROM a JOIN t ON q % name WHERE a.ctid < '(0,35)'",
            "SELECT n, id FROM a LEFT JOIN t ON name % q AND id % 4 = k",
            "SELECT n FROM a WHERE NOT EXISTS (SELECT FROM t WHERE name % q)",
            "SELECT x.id, y.id FROM t x JOIN t y ON x.name % y.name AND x.id < y.id AND x.id < 60",
            f"SELECT count(*), min(d) FROM ({lateral()}) s",
            f"{lateral()}, LATERAL ({nearest('lower(a.q) || m.id % 1')}) second",
        ]:
            with self.subTest(sql):
                self.assert_batched(sql)

    def test_explain_and_statistics_count_each_probe_once(self):
        (node,) = self.assert_batched(lateral())
        self.assertEqual((node["Probe Key"], node["Probes"], node["Batches"]), (["a.q"], PROBES, 2))
        scans = "SELECT pg_stat_get_xact_numscans('i'::regclass)"
        self.db.run("BEGIN; SET enable_memoize = off")
        before = int(self.db.value(scans))
        self.db.run(lateral())
        self.assertEqual(int(self.db.value(scans)) - before, PROBES)
        self.db.run("SET gpuagg.mode = off")
        self.assertEqual(self.batching_nodes(lateral()), [])

    def test_generated(self):
        chance = random.Random(self.options.seed)
        self.db.run(
            "DELETE FROM t WHERE id % 9 = 0",
            "VACUUM t",
            f"INSERT INTO t {names(601, 700)}",
            "DELETE FROM t WHERE id % 10 < 3",
        )
        for _ in range(8):
            self.db.set({"pg_trgm.similarity_threshold": chance.choice([0, 0.2, 0.3, 0.5])})
            probe = chance.choice(["a.q", "upper(a.q)", "a.q || a.n", "reverse(a.q)"])
            where = chance.choice(["true", "id % 4 = a.k", "id % 199 = 4", f"name % ({probe})"])
            limit = chance.choice(["LIMIT 1", "LIMIT 10", "LIMIT 5 OFFSET 70", ""])
            with self.subTest(sql := lateral(nearest(probe, where, limit))):
                self.assert_batched(sql)

    def test_subquery_beside_a_window_function(self):
        for columns in (f"{scalar()}, n", f"{scalar('lower(a.q) || n')}, n::int8 * 2"):
            ranked = f"SELECT {columns}, row_number() OVER (ORDER BY n) AS place FROM a"
            self.assert_batched(ranked)
            self.assert_same(f"SELECT * FROM ({ranked}) r WHERE place <= 5")
        wide = "(SELECT n, q, n::int8 * 2 AS twice FROM a OFFSET 0) a"
        ranked = (
            f"SELECT {scalar('a.q || twice')}, rank() OVER (ORDER BY twice) AS place FROM {wide}"
        )
        self.assert_same(f"SELECT * FROM ({ranked}) r WHERE place <= 5")

    def test_limit_that_changes_with_the_row(self):
        self.assertTrue(self.assert_same(lateral(nearest(limit="LIMIT a.k * a.k")))[0])

    def test_bitmap_scans_partitions_and_workers(self):
        self.db.run(
            "CREATE TABLE p (LIKE t) PARTITION BY LIST ((id % 2))",
            *(f"CREATE TABLE p{n} PARTITION OF p FOR VALUES IN ({n})" for n in range(2)),
            "INSERT INTO p TABLE t",
            "CREATE INDEX ON p USING gpuagg (name gpuagg_trgm_ops)",
        )
        self.assertEqual(self.assert_batched(lateral(nearest(source="p")))[0]["Probes"], 2 * PROBES)
        join = "SELECT n, id FROM a JOIN t ON q % name"
        want = scan_sequentially(self.db, join).rows
        self.db.run("RESET enable_bitmapscan; SET gpuagg.mode = force; SET enable_seqscan = off")
        self.assertIn("Bitmap Index Scan", str(self.db.explain(join)))
        self.assertGreaterEqual(self.batching_nodes(join)[0]["Probes"], PROBES - 1)
        self.assertCountEqual(self.db.rows(join), want)
        self.db.run(
            "RESET enable_indexscan; RESET enable_seqscan",
            "ALTER TABLE a SET (parallel_workers = 2)",
        )
        self.db.set(workers(2) | {"parallel_leader_participation": "off", "cpu_tuple_cost": 1})
        before = self.stats()
        self.assertCountEqual(self.db.rows(join), want)
        self.assertLess(self.stats()["search_launches"] - before["search_launches"], PROBES / 2)
        self.assertIn("Gather", str(self.db.explain(join)))

    def test_rescans(self):
        inner = f"{lateral(nearest('a.q || g'))} WHERE a.k <> g"
        self.assert_batched(
            f"SELECT g, (SELECT sum(d::numeric) FROM ({inner}) s) FROM generate_series(1, 3) g"
        )

    def test_probes_that_are_not_needed_are_mostly_not_searched(self):
        best = scalar("n::text")
        sql = f"SELECT CASE WHEN n % 100 = 0 THEN {best} END FROM generate_series(1, 2000) n"
        nodes, searches, _ = self.assert_same(sql)
        self.assertTrue(nodes)
        self.assertLess(searches, 100)

    def test_first_statement_of_a_session_without_preloading(self):
        self.db.run("ALTER ROLE postgres SET session_preload_libraries = 'pg_trgm'")
        self.addCleanup(self.db.run, "ALTER ROLE postgres RESET session_preload_libraries")
        self.db = self.connect()
        self.assertEqual(self.batching_nodes(lateral())[0]["Probes"], PROBES)


class ReadingAheadIsNotNoticed(JoinTest):
    def test_rows_that_are_not_fetched_raise_no_error(self):
        failing = "a.q || 1 / (5 - a.n)"
        for sql in [
            lateral(nearest(failing)),
            f"{lateral()} WHERE 1 / (5 - a.n) >= 0",
            f"SELECT {scalar(failing)} FROM a",
            f"SELECT {scalar()}, 1 / (5 - n) FROM a",
        ]:
            with self.subTest(sql):
                self.assert_same(f"{sql} LIMIT 3")
                self.db.run(f"DO $$ DECLARE r record; BEGIN {sql} INTO r; END $$")
                self.db.run(f"BEGIN; DECLARE c CURSOR FOR {sql}; FETCH 3 FROM c; COMMIT")
                with self.assert_sqlstate("22012"):
                    self.db.run(sql)
        self.assert_same(f"SELECT CASE WHEN n <> 5 THEN {scalar(failing)} END FROM a")
        self.assert_same(lateral(nearest(failing, "a.n <> 5")))
        self.assert_batched(f"{lateral()} LIMIT 100")

    def test_probe_past_the_limit_waits_for_its_turn(self):
        self.db.run(
            "CREATE TABLE sets AS SELECT ARRAY[id] AS v FROM t",
            "CREATE INDEX ON sets USING gpuagg (v)",
            """CREATE TABLE given AS SELECT ARRAY(SELECT generate_series(1, n)) AS v
            FROM unnest('{1,2,500001}'::int[]) n""",
        )
        sql = "SELECT (SELECT sets.v <~> given.v FROM sets ORDER BY 1 LIMIT 1) FROM given"
        self.assertTrue(self.assert_same(f"{sql} LIMIT 2")[0])
        with self.assert_sqlstate("54000"):
            self.db.run(sql)

    def test_volatile_functions_and_locks_keep_their_order(self):
        self.db.run("CREATE SEQUENCE s")
        use_index(self.db, SERVICE)
        outer = "(SELECT *, nextval('s') AS drawn FROM a) a"
        sql = f"SELECT drawn = currval('s') FROM {outer}, LATERAL ({nearest()}) m"
        self.assertEqual(set(self.db.rows(sql)), {("t",)})
        self.assertEqual(self.batching_nodes(lateral(outer="(TABLE a FOR UPDATE) a")), [])

    def test_threshold_that_changes_during_the_join(self):
        change = "set_config('pg_trgm.similarity_threshold', (0.2 + k * 0.1)::text, true)"
        self.assertTrue(
            self.assert_same(f"SELECT {change}, (SELECT count(*) FROM t WHERE name % q) FROM a")[0]
        )

    def test_cursor_moves_back_and_updates(self):
        use_index(self.db, SERVICE)
        self.db.run(f"BEGIN; DECLARE c CURSOR FOR SELECT n, {scalar()} FROM a; FETCH 3 FROM c")
        self.assertEqual(self.db.rows("FETCH PRIOR FROM c")[0][0], "2")
        self.assertEqual(self.db.value("DELETE FROM a WHERE CURRENT OF c RETURNING n"), "2")

    def test_snapshot_and_row_security(self):
        self.db.run(
            "CREATE ROLE joiner; GRANT USAGE ON SCHEMA scratch TO joiner",
            "GRANT SELECT ON a, t TO joiner",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id % 7 = 0)",
            "ALTER TABLE a ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON a USING (n <> 5)",
            "SET ROLE joiner; BEGIN ISOLATION LEVEL REPEATABLE READ",
        )
        sql = lateral(nearest("a.q || 1 / (5 - a.n)"))
        want = scan_sequentially(self.db, sql).rows
        self.connect().run("DELETE FROM t; INSERT INTO t SELECT 7, q FROM a", "VACUUM t")
        self.assert_batched(sql)
        self.assertEqual(self.db.rows(sql), want)

    def test_update_of_a_row_that_another_changes(self):
        self.db.run("ALTER TABLE a ADD d real, ADD e real")
        other, watcher = self.connect(), self.connect()
        waiting = f"SELECT FROM pg_locks WHERE pid = {self.db.pid} AND NOT granted"
        pair = "(SELECT name <-> q, name <-> q FROM t ORDER BY 1 LIMIT 1)"
        for number, change in enumerate([f"d = {scalar()}", f"(d, e) = {pair}"]):
            use_index(self.db, SERVICE)
            self.assertEqual(self.batching_nodes(f"UPDATE a SET {change}")[0]["Probes"], PROBES)
            other.run(f"BEGIN; UPDATE a SET q = name_of({number + 1}) WHERE n = 20")
            with ThreadPoolExecutor(1) as pool:
                updating = pool.submit(self.db.run, f"UPDATE a SET {change}")
                wait_until(lambda: watcher.rows(waiting), "the update waits")
                other.run("COMMIT")
                updating.result()
            wrong = f"SELECT n FROM a WHERE d IS DISTINCT FROM {scalar()} OR n = 20 AND d <> 0"
            self.assertEqual(scan_sequentially(self.db, wrong).rows, [])
