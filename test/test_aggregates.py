"""Grouping sets, DISTINCT and the ordered aggregates: their corners, errors and fallbacks."""

from test.directed import DirectedTest, has_child_plan
from test.harness.case import workers

# No device has whole rows, so this puts a child plan under GpuFeed.
THROUGH_CHILD = "fact::text > ''"

TOO_WIDE = (
    "SELECT DISTINCT y, wide FROM fact WHERE {}",
    "SELECT y, sum(wide), count(DISTINCT s), count(DISTINCT x + 1) FROM fact WHERE {} GROUP BY y",
    "SELECT y, sum(wide), mode() WITHIN GROUP (ORDER BY s) FROM fact WHERE {} GROUP BY y",
    """SELECT x, y, x + y, grouping(x, y), sum(wide) FROM fact WHERE {}
        GROUP BY GROUPING SETS (x, y, x + y, (x, y), ())""",
)


class Aggregates(DirectedTest):
    def test_grouping_without_grouping_sets(self):
        self.assert_offloads("SELECT n, grouping(n), count(*) FROM fact GROUP BY n")
        self.assert_offloads("SELECT n FROM fact GROUP BY n, y HAVING grouping(y, n) = 0")
        self.assert_offloads("SELECT grouping(x) FROM fact GROUP BY GROUPING SETS (x)")

    def test_fallback_of_each_shape(self):
        for sql in TOO_WIDE:
            self.assertFalse(has_child_plan(self.assert_falls_back(sql.format("true"))))
            for count in (0, 2):
                self.db.set(workers(count))
                self.assertTrue(has_child_plan(self.assert_falls_back(sql.format(THROUGH_CHILD))))

    def test_rescans_that_fall_back_only_sometimes(self):
        for sql in TOO_WIDE:
            inner = sql.format(f"id % 38 = o % 2 AND {THROUGH_CHILD}")
            self.assert_falls_back(f"SELECT * FROM generate_series(0, 4) o, LATERAL ({inner}) q")

    def test_hashed_subquery_after_a_fallback(self):
        self.assert_falls_back(
            """SELECT o, ARRAY(SELECT (SELECT sum(wide) FROM fact WHERE id = i
                        HAVING max(x) NOT IN (SELECT id FROM dim WHERE id = o))
                    FROM unnest(ARRAY[77, 7]) i)
                FROM unnest(ARRAY[3, 7, 3]) o"""
        )

    def test_money_and_interval_overflow(self):
        for sqlstate, value in (
            ("22003", "'50000000000000000'::money"),
            ("22008", "interval '2000000000 days'"),
            ("22008", "interval '2000000000 months'"),
            ("22008", "interval '2000000000 hours'"),
        ):
            self.db.run(f"CREATE TABLE big AS SELECT id, {value} v FROM dim")
            self.assert_raises_in_both(sqlstate, "SELECT sum(v) FROM big")
            self.assert_offloads("SELECT id, sum(v) FROM big GROUP BY id")
            self.db.run("DROP TABLE big")

    def test_percentile_out_of_range(self):
        sql = "SELECT percentile_cont(2) WITHIN GROUP (ORDER BY x) FROM fact WHERE id < 0"
        self.assert_raises_in_both("22003", sql)
        self.assert_offloads(f"{sql} GROUP BY y")

    def test_ranks_that_span_batches(self):
        self.db.run(
            """CREATE TABLE long AS
                SELECT y, rpad(md5(id::text), 1500, 'x') COLLATE "en-x-icu" s FROM fact"""
        )
        node = self.assert_reads_tables(
            """SELECT y, min(s), max(s), percentile_disc(0.3) WITHIN GROUP (ORDER BY s)
                FROM long GROUP BY y"""
        )
        self.assertEqual(node["Mapped Values"], 3000)
