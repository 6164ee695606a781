"""Building the index, and keeping it as the table changes."""

import time

from test.harness.install import pg_major
from test.harness.similarity import BACKEND, PROBE, SimilarityTest, names, use_index

NEAREST = f"SELECT id, name <~> {PROBE} FROM t ORDER BY 2"

# As an index's predicate, it tells from inside the build how that is going.
WATCH = """
    CREATE FUNCTION watch(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        IF id % 1000 = 0 THEN
            PERFORM pg_stat_clear_snapshot();
            RAISE NOTICE '|%|', (
                SELECT concat_ws('|', phase, blocks_done, tuples_done, (
                    SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name ~ '^gpuagg'))
                FROM pg_stat_progress_create_index);
        END IF;
        RETURN true;
    END $$
"""


def long_text(seed, words):
    """About 30 distinct trigrams for each word."""
    word = f"translate(encode(sha256(int4send({seed} * 9999 + g)), 'base64'), '+/', 'ab')"
    return f"(SELECT string_agg(left({word}, 32), ' ') FROM generate_series(1, {words}) g)"


class IndexBuilds(SimilarityTest):
    def test_keeps_to_maintenance_work_mem_and_reports_progress(self):
        self.db.run(f"CREATE TABLE t AS {names(1, 30000)}", WATCH)
        self.db.set({"maintenance_work_mem": "1MB", "gpuagg.mode": "off"})
        self.db.notices.clear()
        self.db.run("CREATE INDEX i ON t USING gpuagg (name) WHERE watch(id)")
        phases, *figures = zip(*(text.split("|")[1:-1] for text in self.db.notices), strict=True)
        blocks, rows, memory = ([int(figure) for figure in column] for column in figures)
        self.assertEqual(set(phases), {"building index: scanning table"})
        self.assertGreater(blocks[-1], blocks[0])
        self.assertGreater(rows[-1], 20000)
        self.assertTrue(2**18 < max(memory) <= 2**20, memory)
        self.assertGreater(len(self.index_file().segments), 5)
        self.db.run("SET client_min_messages = warning")
        self.assert_complete(source="t WHERE watch(id)")

        self.db.run("RESET maintenance_work_mem", "VACUUM t")
        self.assertEqual(len(self.index_file().segments), 1)
        self.assert_complete(source="t WHERE watch(id)")

    def test_rewrites(self):
        self.create_table()
        for number, statement in enumerate(
            (
                "REINDEX INDEX i",
                "REINDEX INDEX CONCURRENTLY i",
                "VACUUM FULL t",
                "ALTER TABLE t SET UNLOGGED",
                "ALTER TABLE t SET LOGGED",
                "ALTER TABLE t ALTER name TYPE varchar(80) USING name || ' ols'",
                f"BEGIN; TRUNCATE t; INSERT INTO t {names(1, 50)}; REINDEX INDEX i; ROLLBACK",
                f"BEGIN; TRUNCATE t; INSERT INTO t {names(7, 2000)}; COMMIT",
            )
        ):
            with self.subTest(statement):
                self.db.run(f"DELETE FROM t WHERE id % 20 = {number}", statement)
                self.assert_complete()

    def test_partial_index_on_an_expression(self):
        self.db.run(
            f"CREATE TABLE t AS {names(1, 2000)}",
            "CREATE INDEX i ON t USING gpuagg ((name || id)) WHERE id % 2 = 0",
            "UPDATE t SET id = id + 1 WHERE id % 5 = 0",
        )
        distance = "(name || id) <~> 'olsen 12'"
        self.assert_nearest(distance, "", "t WHERE id % 2 = 0")
        self.assert_searches(f"SELECT {distance} FROM t ORDER BY 1 LIMIT 5", sides=[])
        self.assert_searches("SELECT count(*) FROM t WHERE id % 2 = 0", sides=[])

    def test_temporary_table(self):
        self.create_table(kind="TEMP")
        self.db.run(f"INSERT INTO t {names(3001, 6000)}", "DELETE FROM t WHERE id % 3 = 0")
        self.db.run("VACUUM t")
        self.assert_complete()
        index = self.db.value("SELECT 'i'::regclass::oid")
        resident = f"SELECT FROM gpuagg_resident WHERE relation = {index}"
        self.assertEqual(len(self.db.rows(resident)), 1)
        other = self.connect()
        self.assertEqual(other.rows(resident), [])
        with self.assert_sqlstate("55000"):
            other.run(f"SELECT gpuagg_topk({index}, '{{a}}', 1)")


class IndexWrites(SimilarityTest):
    def test_inserts_flush_the_tail_and_merge_segments(self):
        self.create_table(0)
        self.assert_complete(sides=[BACKEND])
        self.db.run(f"INSERT INTO t {names(1, 500)}")
        self.assertEqual(self.index_file().segments, [])
        self.assert_complete(sides=[BACKEND])

        self.db.run(f"INSERT INTO t {names(501, 1500)}")
        (flushed,) = self.index_file().segments
        self.assert_complete()

        self.db.run(f"INSERT INTO t {names(1501, 30000)}")
        file = self.index_file()
        self.assertLessEqual(len(file.tail), 9)
        self.assertLess(len(file.segments), 12)
        self.assertGreater(file.segments[-1].rows, 4 * flushed.rows)
        self.assert_complete()

    def test_values_too_long_for_the_tail(self):
        self.create_table(200)
        text = long_text("id", "id - 150")
        self.db.run(f"INSERT INTO t SELECT id, {text} FROM generate_series(201, 250) id")
        self.assertGreater(len(self.index_file().segments), 1)
        self.assert_nearest(f"name <-> {long_text(240, 70)}", "")
        self.db.run("DELETE FROM t WHERE id % 3 = 0", "VACUUM t")
        self.assert_nearest(f"name <-> {long_text(241, 70)}", "")

    def test_vacuum_marks_rows_and_then_drops_them(self):
        self.create_table()

        def delete(condition):
            self.db.run(f"DELETE FROM t WHERE {condition}", "VACUUM (INDEX_CLEANUP on) t")
            return [(segment.rows, segment.dead_rows) for segment in self.index_file().segments]

        self.assertEqual(delete("id % 10 = 0"), [(3000, 300)])
        self.assert_complete()
        self.assertEqual(delete("id % 2 = 0"), [(1500, 0)])
        self.assertEqual(
            self.db.value("SELECT reltuples FROM pg_class WHERE relname = 'i'"), "1500"
        )
        self.db.run(f"INSERT INTO t {names(5001, 5400)}")
        self.assert_complete()
        self.assertEqual(delete("true"), [])
        self.db.run(f"INSERT INTO t {names(1, 100)}")
        self.assert_complete(sides=[BACKEND])

    def test_vacuum_reaches_rolled_back_rows_in_the_tail(self):
        self.create_table(100)
        self.db.run(f"BEGIN; INSERT INTO t SELECT 0, {PROBE} FROM t; ROLLBACK", "VACUUM t")
        self.db.run(f"INSERT INTO t {names(101, 200)}")
        self.assert_complete()

    def test_parallel_vacuum(self):
        self.create_table()
        self.db.run(
            "CREATE INDEX j ON t USING gpuagg (reverse(name))",
            "DELETE FROM t WHERE id % 2 = 0",
            "SET min_parallel_index_scan_size = 0",
            "VACUUM (PARALLEL 2, VERBOSE) t",
            f"INSERT INTO t {names(3001, 4000)}",
        )
        self.assertIn("launched 1 parallel vacuum worker", "".join(self.db.notices))
        self.assert_complete()
        self.assert_nearest("reverse(name) <~> 'neslo'", "")

    def test_pages_are_used_again(self):
        self.create_table()
        sizes = []
        for _ in range(12):
            self.db.run("UPDATE t SET name = reverse(name) WHERE name <> ''", "VACUUM t")
            sizes.append(int(self.db.value("SELECT pg_relation_size('i')")))
        self.assertLess(sizes[-1], 1.5 * sizes[1], sizes)
        self.assert_complete()

    def test_changing_the_codec_leaves_old_lists_readable(self):
        self.create_table()
        self.db.run("ALTER INDEX i SET (codec = varint)", f"INSERT INTO t {names(3001, 5000)}")
        self.assert_complete()
        self.db.run("ALTER INDEX i SET (codec = bitpack_copy)", "VACUUM t")
        self.assert_complete()

    def test_update_through_the_index_changes_each_row_once(self):
        self.create_table(6000)
        use_index(self.db, BACKEND)
        self.db.set({"pg_trgm.similarity_threshold": 0, "enable_bitmapscan": "off"})
        self.db.run(f"UPDATE t SET id = -id, name = name || ' x' WHERE name % {PROBE}")
        self.assertEqual(self.db.rows("SELECT id FROM t WHERE (id > 0) <> (name IS NULL)"), [])
        self.assert_complete()

    def test_exclusion_constraint(self):
        self.db.run(
            "CREATE TABLE t (name text, EXCLUDE USING gpuagg (name gpuagg_trgm_ops WITH %))",
            "INSERT INTO t VALUES ('Mari Olsen'), ('Ben Holm'), (NULL), (NULL), (''), ('')",
        )
        for _ in range(2):
            with self.assert_sqlstate("23P01"):
                self.db.run("INSERT INTO t VALUES ('Maria Olsson')")
            self.db.run("VACUUM t")


class IndexWithOldSnapshots(SimilarityTest):
    server_settings = {"old_snapshot_threshold": 0} if pg_major() < 17 else {}

    def test_expired_snapshot_cannot_search_a_changed_index(self):
        if pg_major() >= 17:
            self.skipTest("old_snapshot_threshold left with PostgreSQL 17")
        self.create_table()
        reader = self.connect()
        use_index(reader, BACKEND)
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ", f"{NEAREST} LIMIT 1")
        self.db.run("UPDATE t SET name = 'zzz' WHERE id > 2900", "VACUUM (TRUNCATE off) t")
        # At this threshold, reading a page with old rows expires snapshots five seconds old.
        time.sleep(5.1)
        self.db.run("TABLE t")
        with self.assert_sqlstate("72000"):
            reader.run(f"{NEAREST} LIMIT 1")
