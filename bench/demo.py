"""Times GROUP BY and similarity queries with and without gpuagg, in a throwaway cluster."""

import argparse
import functools
import sys

from bench import h2o, names, similarity
from bench.loading import row_count, server_settings
from bench.queries import gpuagg_session, postgres_session
from bench.report import Report, figure, print_table
from bench.searches import GPUAGG
from bench.similarity import SimilaritySections
from bench.timing import median_run, through_sql
from test.harness.answers import difference
from test.harness.cluster import Cluster, running_cluster
from test.harness.install import temporary_installation

QUERIES = ["q1", "q2", "q4", "q5", "t1", "t3"]


def compare(cluster: Cluster, name: str) -> list[str]:
    """One line of the table, which ends in "agree" or a description of the difference."""
    sql = h2o.QUERIES[name]
    print(f"{name}: {sql}")
    with (
        postgres_session(cluster) as postgres,
        gpuagg_session(cluster, "auto", residency="off") as streaming,
        gpuagg_session(cluster, "auto") as resident,
    ):
        want = postgres.query(sql)
        problem = difference(want, streaming.query(sql)) or difference(want, resident.query(sql))
        stock, *ours = (
            median_run(functools.partial(through_sql, session, sql), runs=3)
            for session in (postgres, streaming, resident)
        )
    cells = [f"{figure(timing.ms)} ({stock.ms / timing.ms:.1f}x)" for timing in ours]
    return [name, figure(stock.ms), *cells, ours[-1].node["Device"], problem or "agree"]


def show_grouping(cluster: Cluster, rows: int) -> int:
    print(f"loading {rows:,} rows\n")
    h2o.load(cluster, rows)
    lines = [compare(cluster, name) for name in QUERIES]
    print()
    header = ["ms", "PostgreSQL", "gpuagg, streaming", "gpuagg, resident", "device", "answers"]
    print_table([header, *lines])
    return int(any(line[-1] != "agree" for line in lines))


def show_similarity(cluster: Cluster, args: argparse.Namespace, device: str) -> int:
    report = Report({}, None)
    table = names.load(cluster, args)
    sections = SimilaritySections(cluster, report, table, [device], build_cap_seconds=60)
    sections.scan()
    similarity.build([sections])
    sql = GPUAGG.query(table, table.probes[0])
    print(f"\n{sql}")
    with sections.on_device(device) as session:
        print_table([[str(cell) for cell in row] for row in session.rows(sql)])
    sections.singles()
    sections.batches()
    return report.print_verdict()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--rows", type=row_count, default="2M", help="default: 2M")
    names.add_arguments(parser)
    args = parser.parse_args()
    settings = server_settings(args.rows * h2o.BYTES_PER_ROW + names.data_bytes(args))
    with (
        temporary_installation() as installation,
        running_cluster(installation, settings) as cluster,
    ):
        with cluster.connect() as session:
            status = session.record("SELECT * FROM gpuagg_status()")
        print(f"device: {status['device']} ({status['device_name']})")
        if status["no_gpu_reason"]:
            print(f"no GPU: {status['no_gpu_reason']}")
        return show_grouping(cluster, args.rows) | show_similarity(
            cluster, args, str(status["device"])
        )


if __name__ == "__main__":
    sys.exit(main())
