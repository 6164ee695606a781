"""Small tables for the directed tests of joins, partitions, functions and aggregates."""

from typing import Any

from test.harness.answers import Node, gpuagg_nodes, plan_nodes
from test.harness.case import ClusterTest


def has_child_plan(node: Node) -> bool:
    """Whether a plan of PostgreSQL's makes some of the node's rows."""
    return any(
        n.get("Custom Plan Provider") == "GpuFeed" and "Plans" in n for n in plan_nodes(node)
    )


class DirectedTest(ClusterTest):
    """One value of `wide` in each table is too wide for a device, and so causes a fallback."""

    def setUp(self) -> None:
        super().setUp()
        self.db.run(
            """CREATE TABLE fact AS SELECT i id, i % 10 x, i % 7 y, 't' || i % 13 s,
                nullif(i % 5, 0) n, CASE i WHEN 77 THEN 1e60 ELSE i END wide
                FROM generate_series(1, 3000) i""",
            """CREATE TABLE dim AS SELECT i id, i / 3 * 2 x, i % 4 y, nullif(i % 3, 0) n,
                CASE i WHEN 7 THEN 1e60 ELSE i END wide FROM generate_series(3, 60) i""",
            "ANALYZE fact, dim",
            """CREATE FUNCTION nonzero(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
                AS $$BEGIN IF v = 0 THEN RAISE 'zero'; END IF; RETURN v; END$$""",
        )

    def assert_reads_tables(self, sql: str, **comparison: Any) -> Node:
        node = self.assert_offloads(sql, **comparison)
        self.assertFalse(has_child_plan(node), sql)
        return node

    def assert_falls_back(self, sql: str, **comparison: Any) -> Node:
        self.assert_same_answer(sql, mode="force", **comparison)
        node = gpuagg_nodes(self.db.explain(sql, "ANALYZE, VERBOSE"))[0]
        self.assertIn("Fallback", node, sql)
        return node

    def assert_raises_in_both(self, sqlstate: str, sql: str) -> None:
        for mode in ("off", "require"):
            self.db.set({"gpuagg.mode": mode})
            with self.assert_sqlstate(sqlstate):
                self.db.run(sql)
        self.assertTrue(gpuagg_nodes(self.db.explain(sql, "VERBOSE")), sql)

    def become_reader(self) -> None:
        """Switches to a role that owns nothing, and may read the tables made so far."""
        if not self.db.rows("SELECT FROM pg_roles WHERE rolname = 'reader'"):
            self.db.run("CREATE ROLE reader")
        self.db.run(
            "GRANT USAGE ON SCHEMA scratch TO reader",
            "GRANT SELECT ON ALL TABLES IN SCHEMA scratch TO reader",
            "SET ROLE reader",
        )
