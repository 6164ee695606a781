"""Resident columns stay exact through every way of changing a table."""

from test.harness.case import workers
from test.residency import QUERY, SOURCE, ResidencyTest


class ChangeTest(ResidencyTest):
    def setUp(self):
        super().setUp()
        self.create_table()
        self.assert_resident()

    def assert_resident_after(self, *statements, sql=QUERY):
        """Checks the answer right after a change, and again after VACUUM."""
        self.db.set({"gpuagg.mode": "off"})
        self.db.run(*statements)
        self.check(sql)
        self.db.run("VACUUM t")
        self.assert_resident(sql)


class ResidentWrites(ChangeTest):
    def assert_mixed_after(self, statement):
        self.db.run(statement)
        for count in (0, 2):
            self.db.set(workers(count))
            self.assert_mixed()
        self.assert_resident_after()

    def test_insert(self):
        self.assert_mixed_after(f"INSERT INTO t {SOURCE}(-700, 0) i")

    def test_insert_outside_the_encoded_range(self):
        self.assert_mixed_after(
            "INSERT INTO t VALUES (-2147483648, 2147483647, 'new', 'NaN'), (NULL, NULL, NULL, NULL)"
        )

    def test_update(self):
        self.assert_mixed_after("UPDATE t SET v = -v, w = 'changed' WHERE v % 1000 = 0")

    def test_delete(self):
        self.assert_mixed_after("DELETE FROM t WHERE v BETWEEN 900 AND 1400")

    def test_rollback(self):
        self.assert_mixed_after("BEGIN; UPDATE t SET v = 0 WHERE v % 1000 = 0; ROLLBACK")

    def test_update_and_vacuum_between_two_queries(self):
        self.assert_resident_after("UPDATE t SET v = v + 1 WHERE v % 500 = 0", "VACUUM t")

    def test_writer_without_the_library(self):
        self.db.run(
            "CREATE ROLE plain SUPERUSER LOGIN",
            "ALTER ROLE plain SET session_preload_libraries = plpgsql",
        )
        with self.cluster.connect(user="plain") as plain:
            plain.run("DELETE FROM scratch.t WHERE v % 3 = 0", "VACUUM scratch.t")
        self.assert_resident()

    def test_vacuum_truncates_and_the_table_grows_back(self):
        self.assert_resident_after(
            "DELETE FROM t WHERE v > 2000",
            "VACUUM t",
            f"INSERT INTO t {SOURCE}(12001, 16000) i",
            "VACUUM t",
        )

    def test_vacuum_truncates(self):
        self.assert_resident_after("DELETE FROM t WHERE v > 2000", "VACUUM t")

    def test_deleted_row_raises_no_error(self):
        self.db.run("DELETE FROM t WHERE v = 3000")
        self.assert_mixed("SELECT k, sum(10000 / (v - 3000)) FROM t GROUP BY k")

    def test_filter_after_a_value_leaves_its_range(self):
        sql = "SELECT k, count(*) FROM t WHERE v > 5900 GROUP BY k"
        self.assert_resident(sql)
        self.assert_resident_after(
            "DELETE FROM t WHERE v < 50", "VACUUM t", "UPDATE t SET v = 9999 WHERE v = 60", sql=sql
        )


class ResidentRewrites(ChangeTest):
    def test_truncate(self):
        self.assert_resident_after("TRUNCATE t", f"INSERT INTO t {SOURCE}(7001, 13000) i")

    def test_truncate_rolled_back(self):
        self.db.run("BEGIN", "TRUNCATE t", f"INSERT INTO t {SOURCE}(1, 10) i")
        self.assert_streamed()
        self.db.run("ROLLBACK")
        self.assert_resident()

    def test_vacuum_full(self):
        self.assert_resident_after("DELETE FROM t WHERE v % 2 = 0", "VACUUM FULL t")

    def test_cluster(self):
        self.assert_resident_after("CREATE INDEX by_w ON t (w)", "CLUSTER t USING by_w")

    def test_change_of_type(self):
        self.assert_resident_after("ALTER TABLE t ALTER v TYPE int8 USING v * 10000000000")

    def test_column_replaced_under_its_name(self):
        self.assert_resident_after("ALTER TABLE t DROP v", "ALTER TABLE t ADD v int DEFAULT 3")

    def test_columns_swap_names(self):
        renames = (("k", "was_k"), ("v", "k"), ("was_k", "v"))
        self.assert_resident_after(*(f"ALTER TABLE t RENAME {a} TO {b}" for a, b in renames))

    def test_table_replaced_under_its_name(self):
        self.assert_resident_after("DROP TABLE t", f"CREATE TABLE t AS {SOURCE}(2, 6001) i")

    def test_unlogged_and_back(self):
        self.db.run("ALTER TABLE t SET UNLOGGED", "UPDATE t SET v = 1 WHERE v < 99", "VACUUM t")
        self.assert_streamed()
        self.assert_resident_after("ALTER TABLE t SET LOGGED")

    def test_materialized_view_refresh(self):
        sql = QUERY.replace("FROM t", "FROM m")
        self.db.run("CREATE MATERIALIZED VIEW m AS TABLE t", "VACUUM m")
        self.assert_resident(sql)
        self.db.run("DELETE FROM t WHERE k = 1", "REFRESH MATERIALIZED VIEW m", "VACUUM m")
        self.assert_resident(sql)
        self.db.run("REFRESH MATERIALIZED VIEW m WITH NO DATA")
        with self.assert_sqlstate("55000"):
            self.db.run(sql)

    def test_enum_label_added_in_the_middle(self):
        sql = "SELECT e, count(*) FROM t WHERE e > 'a' GROUP BY e ORDER BY e LIMIT 1"
        self.assert_resident_after(
            "CREATE TYPE grade AS ENUM ('a', 'c', 'd')",
            "ALTER TABLE t ADD e grade DEFAULT 'c'",
            sql="SELECT e, count(*) FROM t GROUP BY e",
        )
        self.db.run("ALTER TYPE grade ADD VALUE 'b' BEFORE 'c'", "UPDATE t SET e = 'b' WHERE v < 9")
        self.check(sql)

    def test_database_copied_with_the_same_file_names(self):
        sql = "SELECT k, sum(v) FROM t GROUP BY k"
        self.db.run("CREATE DATABASE original")
        with self.cluster.connect("original") as session:
            session.run("CREATE EXTENSION IF NOT EXISTS gpuagg")
            session.run(f"CREATE TABLE t AS {SOURCE}(1, 3000) i", "VACUUM t")
            self.assert_resident(sql, session)
        self.db.run("CREATE DATABASE twin TEMPLATE original STRATEGY file_copy")
        twin, original = self.connect(database="twin"), self.connect(database="original")
        twin.run("UPDATE t SET v = 0 WHERE k = 1", "VACUUM t")
        for session in (twin, original):
            self.assert_resident(sql, session)
