"""The base of the tests of the similarity index. Its reference is the sequential scan."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from test.harness.answers import Node, difference, plan_nodes
from test.harness.case import ClusterTest
from test.harness.index_file import IndexFile
from test.harness.session import Result, Session

# Where the lists are searched, as the gpuagg.mode that has it done there.
SERVICE, BACKEND = "force", "off"
SIDES = (SERVICE, BACKEND)

# The conditions that only a gpuagg index serves in these tests.
SEARCH = re.compile(r"%|~~|@>|<@|&&|name = ")

PROBE = "'mari olsen'"

# A seeded name for each number: often alike, sometimes equal, empty or NULL.
NAME_FUNCTION = """
    CREATE OR REPLACE FUNCTION public.name_of(n int) RETURNS text IMMUTABLE RETURN
    CASE WHEN n % 97 = 0 THEN NULL WHEN n % 89 = 0 THEN '' ELSE
        ('{Mar,Mari,Jo,Kat,Al,Ben,Ul}'::text[])[1 + abs(hashint4(n) % 7)]
        || ('{a,en,o,ina,""}'::text[])[1 + abs(hashint4(-n) % 5)] || ' '
        || ('{Ols,Sand,Berg,Holm,Lind,Wik}'::text[])[1 + abs(hashint4(n + 7) % 6)]
        || ('{en,son,er}'::text[])[1 + n % 3] || ' ' || left(md5(n::text), n % 7)
    END
"""


def names(first: int, last: int) -> str:
    return f"SELECT id, name_of(id) AS name FROM generate_series({first}, {last}) id"


def use_index(session: Session, side: str) -> None:
    session.run("RESET enable_indexscan; RESET enable_bitmapscan; SET enable_seqscan = off")
    session.set({"enable_sort": "off", "gpuagg.mode": side})


def scan_sequentially(session: Session, sql: str) -> Result:
    session.run("SET enable_indexscan = off; SET enable_bitmapscan = off; RESET enable_seqscan")
    session.set({"enable_sort": "on", "gpuagg.mode": "off"})
    return session.query(sql)


def index_scans(explained: Node) -> list[Node]:
    """The nodes of Session.explain()'s result that search an index for a probe, and have run."""
    return [
        node
        for node in plan_nodes(explained["Plan"])
        if ("Order By" in node or SEARCH.search(node.get("Index Cond", "")))
        and node["Actual Loops"]
    ]


class SimilarityTest(ClusterTest):
    """Most tests have a table t (id, name) with an index i."""

    def setUp(self) -> None:
        super().setUp()
        self.db.run("CREATE EXTENSION IF NOT EXISTS gpuagg_trgm SCHEMA public CASCADE")
        self.db.run(NAME_FUNCTION)

    def create_table(self, rows: int = 3000, kind: str = "") -> None:
        self.db.run(
            f"CREATE {kind} TABLE t AS {names(1, rows)}",
            "CREATE INDEX i ON t USING gpuagg (name gpuagg_trgm_ops)",
            "ANALYZE t",
        )

    def index_file(self, index: str = "i") -> IndexFile:
        self.db.run("CHECKPOINT")
        return IndexFile(
            self.cluster.data / self.db.value(f"SELECT pg_relation_filepath('{index}')")
        )

    @contextlib.contextmanager
    def assert_searched_in(self, side: str, session: Session | None = None) -> Iterator[None]:
        before = self.stats(session)
        yield
        after = self.stats(session)
        self.assertEqual(after["searches"] > before["searches"], side == SERVICE, "the service ran")
        self.assertEqual(after["failures"], before["failures"])

    def assert_same_rows(self, want: Result, got: Result, sql: str) -> None:
        """In order, and floats to the last bit."""
        if want.rows != got.rows:
            texts = [Result(r.names, [0] * len(r.types), r.rows) for r in (want, got)]
            self.fail(f"{difference(texts[0], texts[1], ordered=True)}\nin: {sql[:2000]}")

    def assert_searches(
        self,
        sql: str,
        session: Session | None = None,
        *,
        sides: Sequence[str] = SIDES,
        reference: str | None = None,
    ) -> Result:
        """Checks that the index gives the sequential scan's rows on each side, and returns them.

        With no sides, the query must give them without a search, though the index is preferred.
        """
        session = session or self.db
        want = scan_sequentially(session, reference or sql)
        for side in sides or [BACKEND]:
            use_index(session, side)
            with self.assert_searched_in(side, session):
                self.assert_same_rows(want, session.query(sql), f"{sql} -- mode {side}")
        self.assertEqual(bool(index_scans(session.explain(sql))), bool(sides), sql[:2000])
        return want

    def assert_nearest(
        self,
        distance: str = f"name <~> {PROBE}",
        limit: str = "LIMIT 10",
        source: str = "t",
        session: Session | None = None,
        sides: Sequence[str] = SIDES,
    ) -> Result:
        """The index returns ties by position, which is ctid unless an update was heap-only."""
        sql = f"SELECT id, {distance} FROM {source} ORDER BY 2"
        return self.assert_searches(
            f"{sql} {limit}", session, sides=sides, reference=f"{sql}, ctid {limit}"
        )

    def assert_complete(
        self, session: Session | None = None, sides: Sequence[str] = SIDES, source: str = "t"
    ) -> None:
        """Checks that the index gives each of t's rows once, at its distance."""
        self.assert_nearest(limit="", source=source, session=session, sides=sides)

    def assert_topk(
        self,
        queries: str,
        k: int,
        *,
        most: str = "NULL",
        source: str = "t",
        distance: str = "name <~> query",
        sides: Sequence[str] = SIDES,
        session: Session | None = None,
    ) -> Result:
        """Checks gpuagg_topk() on index i."""
        session = session or self.db
        want = scan_sequentially(
            session,
            f"""SELECT n, m.* FROM unnest({queries}) WITH ORDINALITY q(query, n), LATERAL (
                SELECT * FROM (SELECT tableoid::regclass, ctid, {distance} AS d FROM {source}) s
                WHERE {most} IS NULL OR d <= {most}::real ORDER BY 3, 1, 2 LIMIT {k}) m
            WHERE query IS NOT NULL ORDER BY 1, 4, 2, 3""",
        )
        sql = f"SELECT * FROM gpuagg_topk('i', {queries}, {k}, {most})"
        for side in sides:
            use_index(session, side)
            with self.assert_searched_in(side, session):
                self.assert_same_rows(want, session.query(sql), f"{sql} -- mode {side}")
        return want
