"""Generated page views, and queries in the shapes of ClickBench's. It is not ClickBench's data."""

from bench.loading import WORKLOADS, literal, read_queries, run_in_parallel, split
from bench.suite import Suite
from test.harness.cluster import Cluster
from test.harness.install import CORES

BYTES_PER_ROW = 370
QUERIES = read_queries("clickbench-queries.sql")

UNIFORMS = ", ".join(
    f"(hashint8extended(i, {n}) >> 16 & 2147483647) / 2147483648::float8 AS u{n}"
    for n in range(1, 15)
)


def generate(cluster: Cluster, rows: int) -> Suite:
    template = (WORKLOADS / "clickbench-rows.sql").read_text()
    parts = {cluster.home / f"views-{part.start}.csv": part for part in split(rows, 8 * CORES)}
    run_in_parallel(
        cluster,
        [
            f"COPY ({template.format(rows=rows, first=part[0], last=part[-1], uniforms=UNIFORMS)}) "
            f"TO {literal(file)} (FORMAT csv, HEADER)"
            for file, part in parts.items()
        ],
    )
    return Suite(
        name="clickbench",
        schema=(WORKLOADS / "clickbench-table.sql").read_text(),
        files={"views": list(parts)},
        indexes=[],
        queries={name: sql.format(rows=rows) for name, sql in QUERIES.items()},
    )
