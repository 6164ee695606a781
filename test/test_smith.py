"""SQLsmith's random statements, as a user with no special rights, under gpuagg.mode = force."""

import re

from test.harness.install import check, run
from test.harness.similarity import SimilarityTest

# SQLsmith writes no GROUP BY and no ORDER BY, so it is given views that have them.
VIEWS = [
    "SELECT k, w, count(*) c, sum(n) s, avg(f) a, max(at) m FROM facts GROUP BY 1, 2",
    "SELECT k, b, count(DISTINCT w) c, gpu_median(f) m FROM facts GROUP BY ROLLUP (1, 2)",
    "SELECT upper(w) u, min(name) m, stddev(n) s FROM facts JOIN t USING (id) GROUP BY 1",
    "SELECT DISTINCT date_trunc('month', at) d, p.k FROM facts LEFT JOIN parts p USING (id)",
    "SELECT id, gpu_top_k(k, 2) top FROM parts GROUP BY 1 ORDER BY sum(k) DESC, 1 LIMIT 7",
    "SELECT id, name, name <~> 'mari olsen' d FROM t ORDER BY 3 LIMIT 9",
    "SELECT id, name FROM t WHERE name % 'jon berg' OR name LIKE '%olm%'",
    """SELECT f.id, m.name FROM facts f,
        LATERAL (SELECT name FROM t ORDER BY name <-> f.w LIMIT 2) m WHERE f.id < 20""",
]

# The log indents all lines of a statement but the first.
INTERNAL_ERROR = re.compile(r"ERROR:  XX(?s:.*?)STATEMENT:  (.*(?:\n\t.*)*)")


class Smith(SimilarityTest):
    server_settings = {"temp_file_limit": "200MB"}

    def test_nothing_crashes(self):
        program = self.need("sqlsmith")
        self.create_table(300)
        self.db.run(
            """CREATE TABLE facts AS SELECT i id, nullif(i % 5, 0) k, 'ols' || i % 9 w, i % 2 = 0 b,
                i * 0.25 n, sqrt(i) f, timestamptz '2020-01-01' + i * interval '1 day' AS at
                FROM generate_series(1, 200) i""",
            "CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id)",
            "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (50)",
            "CREATE TABLE high PARTITION OF parts DEFAULT",
            "INSERT INTO parts SELECT id, k FROM facts",
            *(f"CREATE VIEW v{number} AS {sql}" for number, sql in enumerate(VIEWS)),
            "VACUUM ANALYZE t, facts, parts",
            "CREATE ROLE smith LOGIN; GRANT USAGE ON SCHEMA scratch TO smith",
            "GRANT ALL ON ALL TABLES IN SCHEMA scratch TO smith",
            "ALTER ROLE smith SET gpuagg.mode = force; ALTER ROLE smith SET enable_seqscan = off",
            "ALTER ROLE smith SET log_error_verbosity = verbose",
        )
        service = self.service_pid()
        command = [
            program,
            "--target=user=smith",
            "--exclude-catalog",
            f"--seed={self.options.seed}",
        ]
        check(run([*command, f"--max-queries={self.options.smith_queries}"], self.cluster.env()))

        stats = self.stats()
        self.report(f"{stats['queries']} groupings and {stats['searches']} searches on the device")
        self.assertEqual(self.service_pid(), service)
        self.assertGreater(min(stats["queries"], stats["searches"]), 0)
        for sql in INTERNAL_ERROR.findall(self.cluster.log_text()):
            self.assert_fails_without_gpuagg(sql)

    def assert_fails_without_gpuagg(self, sql):
        """SQLsmith finds internal errors of PostgreSQL's own too."""
        self.db.run("BEGIN; SET LOCAL ROLE smith; SET LOCAL gpuagg.mode = off")
        self.db.run("SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off")
        with self.assert_sqlstate("XX000"):
            self.db.run(sql)
        self.db.run("ROLLBACK")
