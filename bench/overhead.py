"""What gpuagg.mode = auto costs a query that is not offloaded."""

import statistics

from bench.report import Report
from bench.timing import wall_time
from test.harness.answers import gpuagg_nodes
from test.harness.cluster import Cluster

QUERIES = {
    "small table": "SELECT id4, sum(v1) FROM small GROUP BY id4",
    "refused aggregate": "SELECT v1, string_agg(id1, '') FROM small GROUP BY v1",
    "aggregate of a look-up": "SELECT count(*) FROM small WHERE id6 = 7",
    "aggregate of an index range": "SELECT sum(v1) FROM medium WHERE v3 < 1",
    "look-up": "SELECT v1 FROM small WHERE id6 = 7",
}
ROUNDS = 40
STATEMENTS_A_ROUND = 25


def measure(cluster: Cluster, report: Report) -> None:
    """Alternates the two modes in one session, so that both meet the same noise."""
    with cluster.connect() as session:
        session.run("CREATE TABLE small AS TABLE x LIMIT 1000", "CREATE INDEX ON small (id6)")
        session.run("CREATE TABLE medium AS TABLE x LIMIT 100000", "CREATE INDEX ON medium (v3)")
        session.run("VACUUM ANALYZE small, medium")

        def round_ms(mode: str, sql: str) -> float:
            session.set({"gpuagg.mode": mode})
            return wall_time(lambda: session.run(f"{sql};" * STATEMENTS_A_ROUND))[0]

        percents = {}
        for name, sql in QUERIES.items():
            ratios = [1 / round_ms("off", sql) * round_ms("auto", sql) for _ in range(ROUNDS)]
            percents[name] = (statistics.median(ratios) - 1) * 100
            report.add_answer(f"auto leaves alone: {name}", not gpuagg_nodes(session.explain(sql)))
    report.add_facts("% added by auto", percents)
