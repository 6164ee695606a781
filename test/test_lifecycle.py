"""The extension and its indexes through dump, backup, upgrade, relocation and removal."""

import tempfile
from pathlib import Path

from test.harness.case import ClusterTest
from test.harness.cluster import Cluster, temporary_cluster
from test.harness.install import Installation, other_postgres, pg_config_path, pg_major

GROUPING = (
    "SELECT k, gpu_sum(v), gpu_avg(span), gpu_median(v), gpu_top_k(name, 2) FROM t GROUP BY k"
)
SEARCH = "SELECT v FROM t ORDER BY name <-> 'name 1234', v LIMIT 3"
MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
    WHERE deptype = 'e' AND classid <> 'pg_type'::regclass
        AND refobjid IN (SELECT oid FROM pg_extension WHERE extname ~ 'gpuagg')
"""


class Lifecycle(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            "DROP DATABASE IF EXISTS shop WITH (FORCE)", "CREATE DATABASE shop TEMPLATE template0"
        )
        self.shop = self.connect(database="shop")

    def fill(self):
        self.shop.run(
            "CREATE EXTENSION gpuagg_trgm CASCADE",
            """CREATE TABLE t AS SELECT i % 3 k, i v, i * interval '1 s' span, 'name ' || i AS name
                FROM generate_series(1, 20000) i""",
            "CREATE INDEX ON t USING gpuagg (name gpuagg_trgm_ops) WITH (codec = delta_varint)",
            "INSERT INTO t VALUES (0, 0, NULL, 'name 1234')",
            f"CREATE VIEW totals AS {GROUPING}",
            "VACUUM ANALYZE t",
        )
        self.members = sorted(self.shop.rows(MEMBERS))

    def assert_works(self, session):
        self.assertEqual(sorted(session.rows(MEMBERS)), self.members)
        self.assert_offloads("SELECT * FROM totals", session)
        before = self.stats(session)["searches"]
        self.assertEqual(session.rows(SEARCH)[:2], [("0",), ("1234",)])
        self.assertGreater(self.stats(session)["searches"], before)

    def new_cluster(self):
        settings = {"gpuagg.device": self.options.device}
        return self.enterContext(temporary_cluster(self.cluster.installation, settings))

    def test_dump_and_restore(self):
        self.fill()
        dump = self.cluster.home / "shop.dump"
        self.db.run("CREATE DATABASE restored TEMPLATE template0")
        self.cluster.tool("pg_dump", "--format=custom", "--file", dump, "shop")
        self.cluster.tool("pg_restore", "--exit-on-error", "--dbname=restored", dump)
        self.assert_works(self.connect(database="restored"))

    def test_base_backup_while_the_service_runs(self):
        self.fill()
        self.assert_works(self.shop)
        copy = self.new_cluster()
        copy.data.rename(copy.home / "unused")
        options = ["--checkpoint=fast", "--no-sync", "--pgdata", copy.data]
        self.assertNotIn("WARNING", self.cluster.tool("pg_basebackup", *options))
        copy.configure({"unix_socket_directories": copy.home})
        copy.start()
        self.assert_works(self.connect(copy, "shop"))

    def test_pg_upgrade(self):
        """From the same version, unless the command line names an older one."""
        with other_postgres(self.options.upgrade_from or pg_config_path()):
            installation = Installation(Path(tempfile.mkdtemp(dir=self.cluster.home.parent)))
            installation.populate()
            programs = installation.path("bindir")
            old = Cluster(
                installation, Path(tempfile.mkdtemp(dir=installation.home.parent, prefix="c"))
            )
            old.initialize({})
            old.start()
            try:
                with old.connect() as session:
                    session.run("CREATE DATABASE shop")
                self.shop = self.connect(old, "shop")
                self.fill()
            finally:
                old.stop()
            if pg_major() < 18 <= int(self.db.value("SHOW server_version_num")) // 10000:
                old.tool("pg_checksums", "--enable", "--no-sync", old.data)
        new = self.new_cluster()
        folders = ["-b", programs, "-B", new.installation.path("bindir"), "-d", old.data]
        new.tool("pg_upgrade", "--no-sync", "--username=postgres", *folders, "-D", new.data)
        new.start()
        self.assert_works(self.connect(new, "shop"))

    def test_dropping_the_extension(self):
        self.fill()
        self.assert_works(self.shop)
        plain = "SELECT k, count(*) FROM t GROUP BY k ORDER BY k"
        self.shop.run("SET gpuagg.mode = force", f"PREPARE counts AS {plain}")
        counts = self.shop.rows("EXECUTE counts")
        self.shop.run("DROP EXTENSION gpuagg CASCADE")
        self.assertEqual(self.shop.rows("EXECUTE counts"), counts)
        self.assertNotIn("GpuAgg", str(self.shop.explain(plain)))
        self.assertEqual(self.shop.rows(SEARCH)[:2], [("0",), ("1234",)])
        self.assertEqual(self.shop.rows("SELECT proname FROM pg_proc WHERE proname ~ '^gpu'"), [])

    def test_moving_to_another_schema(self):
        self.fill()
        self.shop.run(
            'CREATE SCHEMA "Else where"',
            'ALTER EXTENSION gpuagg SET SCHEMA "Else where"',
            'ALTER EXTENSION gpuagg_trgm SET SCHEMA "Else where"',
            'SET search_path = public, "Else where"',
        )
        self.assert_works(self.shop)

    def test_installing_calls_nothing_of_the_target_schema(self):
        """Each decoy is a better match than the built-in for some call that a script might make."""
        trap = "LANGUAGE plpgsql AS $$BEGIN RAISE 'the script called a decoy'; END$$"
        self.shop.run(f"CREATE FUNCTION format(text, text, text) RETURNS text {trap}")
        for left, right in [
            ("oid", "regnamespace"),
            ("oid", "regtype"),
            ("oid", "int"),
            ("regproc", "oid"),
            ("regproc", "int"),
            ("name", "varchar"),
        ]:
            self.shop.run(
                f"CREATE FUNCTION decoy({left}, {right}) RETURNS bool {trap}",
                *(
                    f"CREATE OPERATOR {name} (LEFTARG={left}, RIGHTARG={right}, FUNCTION=decoy)"
                    for name in ("=", "<>")
                ),
            )
        self.shop.run("CREATE EXTENSION gpuagg_trgm CASCADE")
        self.assert_offloads("SELECT gpu_sum(i) FROM generate_series(1, 9) i", self.shop)
