"""psycopg's prepared statements, directly and behind PgBouncer."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from test.harness.case import ClusterTest
from test.harness.cluster import AS_SERVER_USER, wait_until
from test.harness.install import ROOT, check, run

POOL_PORT = 6432
GROUPING = """SELECT k, count(*), sum(v * 0.5), max(name) FROM t WHERE v > %s AND name <> %s
    GROUP BY k ORDER BY 2 DESC, 1 LIMIT %s"""
SEARCH = "SELECT v, name <~> %s FROM t ORDER BY 2, 1 LIMIT %s"
WORK = [
    (GROUPING, [[n * 100, f"name {2999 - n}", 1 + n % 5] for n in range(12)], "queries"),
    (SEARCH, [[f"name {n * 199}", 1 + n % 5] for n in range(12)], "searches"),
]


class Clients(ClusterTest):
    server_settings = {
        "gpuagg.mode": "require",
        "search_path": "scratch, public",
        "enable_seqscan": "off",
    }

    def setUp(self):
        super().setUp()
        # Debian's package is for the system's Python.
        pythons = [sys.executable, self.need("/usr/bin/python3")]
        usable = [
            python for python in pythons if not run([python, "-c", "import psycopg"]).returncode
        ]
        self.python = usable[0] if usable else self.skipTest("psycopg is not installed")
        self.db.run(
            """CREATE TABLE t AS SELECT i % 7 k, i v, 'name ' || i AS name
                FROM generate_series(1, 3000) i""",
            "CREATE INDEX ON t USING gpuagg (name)",
            "VACUUM ANALYZE t",
        )

    def ask(self, conninfo, how, sql, parameters):
        command = [self.python, ROOT / "test" / "psycopg_client.py", conninfo, how, sql]
        return json.loads(check(run([*command, json.dumps(parameters)], self.cluster.env())))

    def assert_serves(self, conninfo, how, clients=1):
        """Returns how often each statement's generic plan ran."""
        plain = "options='-c gpuagg.mode=off -c enable_indexscan=off -c enable_seqscan=on'"
        reused = []
        for sql, parameters, counter in WORK:
            want = self.ask(plain, "unprepared", sql, parameters)["answers"]
            before = self.stats()[counter]
            with ThreadPoolExecutor(clients) as pool:
                running = [
                    pool.submit(self.ask, conninfo, how, sql, parameters) for _ in range(clients)
                ]
            for client in running:
                self.assertEqual(client.result()["answers"], want)
            self.assertGreaterEqual(self.stats()[counter] - before, clients * len(parameters))
            reused.append(running[0].result()["generic_plans"])
        return reused

    def start_pgbouncer(self, mode):
        home = self.cluster.home
        (home / "users").write_text('"postgres" ""\n')
        (home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={home}\n[pgbouncer]\nlisten_port = {POOL_PORT}\n"
            f"unix_socket_dir = {home}\nauth_type = trust\nauth_file = {home}/users\n"
            f"pool_mode = {mode}\ndefault_pool_size = 2\n"
        )
        command = [*AS_SERVER_USER, self.need("pgbouncer"), "--quiet", home / "pgbouncer.ini"]
        self.addCleanup(self.enterContext(subprocess.Popen(command)).terminate)
        ready = [self.cluster.installation.program("pg_isready"), f"--port={POOL_PORT}"]
        wait_until(lambda: not run(ready, self.cluster.env()).returncode, "PgBouncer listens", 30)

    def test_prepared_statements(self):
        self.assert_serves("", "prepared")
        generic = "options='-c plan_cache_mode=force_generic_plan'"
        self.assertTrue(all(self.assert_serves(generic, "prepared")))

    def test_pooled_by_session(self):
        self.start_pgbouncer("session")
        self.assert_serves(f"port={POOL_PORT}", "prepared", clients=3)

    def test_pooled_by_transaction(self):
        """Before version 1.21, PgBouncer cannot pool prepared statements in this mode."""
        self.start_pgbouncer("transaction")
        self.assert_serves(f"port={POOL_PORT}", "unprepared", clients=3)
