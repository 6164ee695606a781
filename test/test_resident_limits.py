"""Resident columns must not cost a query its memory, nor grow without bound."""

from test.harness.answers import gpuagg_nodes
from test.harness.cluster import wait_until
from test.residency import ResidencyTest


class Dictionaries(ResidencyTest):
    server_settings = {"gpuagg.cache_size": "8MB", "gpuagg.range_blocks": 64}

    def test_column_too_large_to_cache_leaves_the_rest_alone(self):
        self.create_table()
        self.db.run(
            "CREATE TABLE u AS SELECT i % 10 g, md5(i::text) s FROM generate_series(1, 200000) i",
            "VACUUM ANALYZE u",
        )
        sql = "SELECT g, count(*) FROM u WHERE s <> 'x' GROUP BY g"
        self.assert_resident()
        self.check(sql)
        self.assert_streamed(sql)
        self.assertEqual(set(self.resident_shares().values()), {1})

    def test_deleted_texts_are_forgotten(self):
        self.create_table()
        sql = "SELECT count(*) FROM t WHERE w <> 'x'"
        self.assert_resident(sql)
        self.db.run("INSERT INTO t SELECT 0, 0, i::text FROM generate_series(1, 40000) i")
        self.assert_mixed(sql)
        self.db.run("DELETE FROM t WHERE v = 0", "VACUUM t")
        self.check(sql)
        self.assert_resident(sql)
        self.db.set({"gpuagg.mode": "off"})
        size = self.db.value(
            "SELECT sum(bytes) FROM gpuagg_resident WHERE relation = 't'::regclass"
        )
        self.assertLess(int(size), 20_000)

    def test_room_for_streamed_texts_is_given_back(self):
        self.create_table()
        self.assert_resident()
        before = self.memory_used()
        self.db.run("INSERT INTO t SELECT 0, 0, 'w1' FROM generate_series(1, 200000)")
        self.assert_mixed()
        self.assertLess(self.memory_used(), before + 100_000)

    def test_long_texts_loaded_apart(self):
        self.reconfigure("gpuagg.cache_size", "64MB")
        self.db.run(
            "CREATE TABLE t AS SELECT 'a' || i a, 'b' || i b FROM generate_series(1, 3) i",
            "INSERT INTO t VALUES (repeat('a', 1048000), repeat('b', 1048000))",
            "VACUUM t",
        )
        both = "SELECT md5(a), md5(b) FROM t GROUP BY a, b"
        self.assert_same_answer(both, mode="force")
        self.assert_resident("SELECT md5(a) FROM t GROUP BY a")
        self.assert_resident("SELECT md5(b) FROM t GROUP BY b")
        self.assert_same_answer(both, mode="force")


class SharedLimit(ResidencyTest):
    server_settings = {"gpuagg.memory_limit": "48MB", "gpuagg.range_blocks": 64}

    def test_resident_columns_give_way_to_their_own_query(self):
        others = [f"c{n}" for n in range(18)]
        columns = ", ".join(f"hashint4extended(i, {n}) {name}" for n, name in enumerate(others))
        self.db.run(
            f"CREATE TABLE t AS SELECT i * 1000003::int8 k, {columns} "
            "FROM generate_series(1, 220000) i",
            "VACUUM ANALYZE t",
        )
        self.db.set({"gpuagg.batch_rows": 4096, "gpuagg.mode": "force"})
        self.db.run("SELECT gpuagg_prewarm('t')")
        conditions = " AND ".join(f"{name} <> 0" for name in others)
        sql = f"SELECT k, sum(c0), min(c1), max(c2) FROM t WHERE {conditions} GROUP BY k"
        (node,) = gpuagg_nodes(self.db.explain(sql))
        self.assertEqual((node.get("Fallback"), node["Streamed Rows"]), (None, 220000))

    def test_open_cursor_holds_no_resident_column(self):
        self.create_table(rows=320_000)
        self.db.set({"gpuagg.mode": "require"})
        self.db.run("SELECT gpuagg_prewarm('t', '{v}')", "BEGIN")
        self.addCleanup(self.db.run, "ROLLBACK")
        sql = "SELECT v, count(*), min(v), max(v), sum(v) FROM t GROUP BY v"
        self.db.run(f"DECLARE c CURSOR FOR {sql}", "FETCH c", "SELECT gpuagg_evict('t')")
        wait_until(
            lambda: self.db.value("SELECT cache_used FROM gpuagg_status()") == "0", "it is freed", 5
        )
