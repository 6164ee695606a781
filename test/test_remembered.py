"""Answers of functions that stay with a resident column, and workers that help to make them."""

from concurrent.futures import ThreadPoolExecutor

from test.harness.answers import gpuagg_nodes, workers_launched
from test.harness.case import ClusterTest, workers

ROWS, VALUES = 60_000, 20_000
LENGTHS = "SELECT length(s), count(*) FROM t GROUP BY 1"
MEDIANS = "SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY s) FROM t GROUP BY 1"


class Remembered(ClusterTest):
    server_settings = {"autovacuum": "off"}

    def setUp(self):
        super().setUp()
        self.db.run(
            f"""CREATE TABLE t AS SELECT i, i % 7 k, 'Word ' || i % {VALUES} s
                FROM generate_series(1, {ROWS}) i""",
            "VACUUM ANALYZE t",
            "SET gpuagg.mode = require",
        )
        self.addCleanup(self.evict, "t")

    def asked(self, sql, session=None):
        """How many values the first run needs. The answer is checked by a second."""
        count = self.offloaded_node(sql, session)["Mapped Values"]
        self.assert_offloads(sql)
        return count

    def test_second_query_asks_nothing(self):
        for sql in (
            LENGTHS,
            "SELECT upper(right(s, 2)), count(*) FROM t GROUP BY 1",
            "SELECT k, count(*) FROM t WHERE s ~ '7.7' GROUP BY 1",
            "SELECT sum(CASE WHEN k = 1 THEN strpos(s, '3') END) FROM t",
            MEDIANS,
        ):
            self.assertGreaterEqual(self.asked(sql), VALUES, sql)
            other = self.connect()
            other.set({"gpuagg.mode": "require"})
            self.assertEqual(self.asked(f"/* moved */ {sql}", other), 0, sql)

    def test_user_cannot_tell_what_another_asked(self):
        self.assertGreaterEqual(self.asked(LENGTHS), VALUES)
        other = self.connect()
        other.run("SET gpuagg.mode = require", "SET ROLE pg_read_all_data")
        self.assertGreaterEqual(self.asked(LENGTHS, other), VALUES)

    def test_other_constant_or_collation_is_another_function(self):
        for test in ("s LIKE '%1'", "s LIKE '%2'", "s < 'a'", "s < 'a' COLLATE \"und-x-icu\""):
            self.assertEqual(self.asked(f"SELECT count(*) FROM t WHERE {test}"), VALUES, test)

    def test_only_new_values_are_asked_about(self):
        self.assertEqual(self.asked(LENGTHS.replace("GROUP", "WHERE i <= 100 GROUP")), 100)
        self.assertEqual(self.asked(LENGTHS), VALUES - 100)
        self.db.run("INSERT INTO t VALUES (0, 0, 'new'), (0, 0, NULL)")
        self.assertEqual(self.asked(LENGTHS), 2)

    def test_new_value_is_ranked_among_the_old(self):
        self.asked(MEDIANS)
        self.db.run("INSERT INTO t VALUES (0, 0, 'A'), (0, 1, 'z')")
        self.assertEqual(self.asked(MEDIANS), VALUES + 2)

    def test_what_can_change_is_asked_again(self):
        self.db.run(
            """CREATE FUNCTION mine(text) RETURNS int LANGUAGE plpgsql IMMUTABLE
                AS 'BEGIN RETURN 1; END'""",
            "SET plan_cache_mode = force_generic_plan",
            "PREPARE p AS SELECT count(*) FROM t WHERE s LIKE $1",
        )
        for sql in (
            "SELECT sum(mine(s)) FROM t",
            "SELECT sum(length(quote_ident(s))) FROM t",
            "SELECT sum(length(concat(s, 1.5::float8))) FROM t",
            "EXECUTE p('%1')",
        ):
            for _ in range(2):
                self.assertEqual(self.offloaded_node(sql)["Mapped Values"], VALUES, sql)

    def test_error_leaves_no_half_made_answers(self):
        sql = "SELECT sum(100 / (length(s) - 6) + strpos(s, '1')) FROM t WHERE i {}"
        self.asked(sql.format("BETWEEN 100 AND 200"))
        with self.assert_sqlstate("22012"):
            self.db.run(sql.format("> 0"))
        self.asked(sql.format("BETWEEN 10 AND 9000"))

    def test_privilege_is_still_checked(self):
        self.asked("SELECT sum(ascii(s)) FROM t")
        self.db.run(
            "BEGIN; CREATE ROLE limited; GRANT USAGE ON SCHEMA scratch TO limited",
            "GRANT SELECT ON t TO limited; REVOKE EXECUTE ON FUNCTION ascii FROM public",
            "SET ROLE limited",
        )
        with self.assert_sqlstate("42501"):
            self.db.run("SELECT sum(ascii(s)) FROM t")
        self.db.run("ROLLBACK")

    def test_only_the_last_few_are_kept(self):
        def memory_after(numbers):
            for n in numbers:
                self.db.run(f"SELECT count(*) FROM t WHERE s LIKE '%{n}%'")
            return self.memory_used()

        full = memory_after(range(10))
        self.assertLess(memory_after(range(10, 40)), 1.5 * full)
        self.assertEqual(self.asked("SELECT count(*) FROM t WHERE s LIKE '%0%'"), VALUES)

    def test_sessions_at_once(self):
        sql = "SELECT right(s, 1), count(*) FROM t WHERE i % 11 <= {} GROUP BY 1 ORDER BY 1"
        self.db.set({"gpuagg.mode": "off"})
        want = [self.db.rows(sql.format(n)) for n in range(11)]

        def run(session):
            session.set({"gpuagg.mode": "require"})
            return [session.rows(sql.format(n)) for n in range(11)]

        with ThreadPoolExecutor(6) as pool:
            self.assertEqual(list(pool.map(run, [self.connect() for _ in range(6)])), [want] * 6)

    def test_workers_help_until_the_answers_are_known(self):
        self.db.run("ALTER TABLE t SET (parallel_workers = 2)", "SELECT gpuagg_prewarm('t')")
        self.db.set({"parallel_setup_cost": 0})
        launched = [workers_launched(self.offloaded_node(LENGTHS)) for _ in range(2)]
        self.assertEqual(launched, [2, 0])
        self.assert_offloads(LENGTHS)

    def test_workers_share_the_values_of_resident_rows(self):
        self.db.run(
            """CREATE FUNCTION process(text) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE
                COST 1 AS 'BEGIN PERFORM pg_sleep(0.05) WHERE $1 LIKE ''%000'';
                RETURN pg_backend_pid(); END'""",
            "SELECT gpuagg_prewarm('t')",
        )
        sql = "SELECT process(s), count(*) FROM t GROUP BY 1"
        for leader in ("on", "off"):
            self.db.set(workers(2) | {"parallel_leader_participation": leader})
            (node,) = gpuagg_nodes(self.db.explain(sql))
            self.assertEqual((node["Resident Rows"], node["Mapped Values"]), (ROWS, VALUES))
            self.assertGreater(node["Groups"], 1)

    def test_error_in_a_helper(self):
        self.db.run("SELECT gpuagg_prewarm('t')")
        self.db.set(workers(2) | {"parallel_leader_participation": "off"})
        with self.assert_sqlstate("22P02"):
            self.db.run("SELECT sum(s::int) FROM t")
        self.assert_offloads(LENGTHS)
