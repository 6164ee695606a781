"""Runs gpuagg beside PostgreSQL, DuckDB and pg_trgm, in a throwaway cluster.

A time is planning plus execution under EXPLAIN (ANALYZE, TIMING OFF). docs/benchmarks.md has the
method. Exits 1 if an answer is wrong. The cluster is made in TMPDIR.
"""

import argparse
import contextlib
import dataclasses
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from bench import (
    cancel,
    chart,
    clickbench,
    h2o,
    names,
    overhead,
    similarity,
    sweep_cases,
    sweep_report,
    tpch,
)
from bench.checksum import Checksum
from bench.joins import JoinSections
from bench.loading import row_count, server_settings
from bench.measures import MeasureSections
from bench.modes import ModeSections
from bench.queries import QuerySections, offloadable, postgres_session
from bench.report import Report
from bench.similarity import SimilaritySections
from bench.suite import Suite
from bench.sweep import Measured, Sweep
from bench.writers import WriterSections
from test.harness import __main__ as by_hand
from test.harness.cluster import Cluster, running_cluster
from test.harness.install import CORES, build_dir, pg_config, temporary_installation

GROUPS = {
    "main": ["duckdb", "postgres", "streaming", "cold", "resident", "bytes"],
    "writers": ["scattered", "append", "unvacuumed", "pgbench"],
    "peers": ["duckdb", "postgres"],
    "similarity": ["search", "codecs", "inserts"],
    "joins": ["join", "self-join", "clients", "writes"],
}
H2O_SECTIONS = ["load", *GROUPS["main"], "overhead", *GROUPS["writers"]]
GROUPS["all"] = [
    *H2O_SECTIONS,
    *GROUPS["similarity"],
    *GROUPS["joins"],
    "measures",
    "cancel",
    "tpch",
    "clickbench",
    "sweep",
]
QUERIES = [*h2o.QUERIES, *tpch.QUERIES, *clickbench.QUERIES, *sweep_cases.QUERIES]


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{unknown.pop()} is not in {', '.join(choices)}")
        return [name for word in text.split(",") for name in GROUPS.get(word, [word])]

    return parse


def row_counts(text: str) -> list[int]:
    return sorted({row_count(each) for each in text.split(",")})


def scale_factor(text: str) -> float:
    """At a smaller scale the generator repeats primary keys."""
    if not 0.01 <= float(text) <= 1000:
        raise argparse.ArgumentTypeError("it must be between 0.01 and 1000")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    sections = [*GROUPS["all"], *GROUPS]
    add = parser.add_argument
    add("--sections", type=list_of(sections), default="main,similarity",
        help=f"{', '.join(sections)} (default: %(default)s)")  # fmt: skip
    add("--devices", type=list_of(["gpu", "cpu"]), help="default: gpu if there is one, else cpu")
    add("--rows", type=row_count, default="2M", help="of x, such as 500k or 100M (default: 2M)")
    add("--queries", type=list_of(QUERIES), help="such as q1,t2,tpch6,click33 (default: all)")
    add("--postgres-queries", type=list_of(QUERIES), help="the only ones PostgreSQL runs")
    add("--postgres-cap", type=float, default=8, metavar="SECONDS",
        help="in tpch and clickbench, for DuckDB too (default: %(default)s)")  # fmt: skip
    add("--duckdb", type=Path, action="append", default=[], metavar="FOLDER",
        help="a folder that holds the duckdb module; may be repeated")  # fmt: skip
    add("--alone", action="store_true",
        help="run tpch and clickbench in gpuagg only: no peers, indexes or checks")  # fmt: skip
    add("--no-check", action="store_true", help="do not check gpuagg's answers to queries of x")
    add("--append-seconds", type=int, default=60, help="default: %(default)s")
    add("--pgbench-seconds", type=int, default=5, help="for each of 4 runs (default: %(default)s)")
    names.add_arguments(parser)
    add("--pair-rows", type=row_count, default=0, metavar="ROWS",
        help="also search a table with two names in each row")  # fmt: skip
    add("--build-cap", type=float, default=75, metavar="SECONDS",
        help="for each of pg_trgm's indexes (default: %(default)s)")  # fmt: skip
    add("--lookup-seconds", type=int, default=10, help="for clients and writes (default: 10)")
    add("--sparse-dot-topn", type=Path, metavar="FOLDER",
        help="a folder that holds that module, numpy and scipy, for self-join")  # fmt: skip
    add("--tpchgen", default="tpchgen-cli", metavar="PROGRAM", help="default: %(default)s")
    add("--scale", type=scale_factor, default=0.1, help="TPC-H's (default: %(default)s)")
    add("--click-rows", type=row_count, default="1M", metavar="ROWS", help="default: 1M")
    add("--sweep-rows", type=row_counts, default="1k,100k", metavar="ROWS,ROWS",
        help="the sweep's sizes (default: %(default)s)")  # fmt: skip
    add("--chart", type=Path, nargs=2, metavar=("JSON", "SVG"),
        help="only draw the sweep's results, from a file that --json wrote")  # fmt: skip
    add("--gpuagg-cap", type=float, default=30, metavar="SECONDS",
        help="for self-join, tpch, clickbench and sweep (default: %(default)s)")  # fmt: skip
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a server setting")
    add("--then", metavar="COMMAND", help="a shell command to run at the end, such as psql")
    add("--json", type=Path, metavar="FILE", help="write all results and plan properties here")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--wrap-service", metavar="COMMAND", help="start gpuagg-service under this, such as ncu")
    add("--keep", action="store_true",
        help="replace the cluster of scripts/cluster with this one, and leave it up")  # fmt: skip
    args = parser.parse_args()
    if "tpch" in args.sections and not shutil.which(args.tpchgen):
        parser.error(
            f"{args.tpchgen} not found: pip install tpchgen-cli, or name it with --tpchgen"
        )
    return args


def wants(args: argparse.Namespace, sections: Collection[str]) -> bool:
    return any(section in args.sections for section in sections)


def data_bytes(args: argparse.Namespace) -> int:
    total = 0
    if wants(args, H2O_SECTIONS):
        total += args.rows * h2o.BYTES_PER_ROW
    if wants(args, [*GROUPS["similarity"], *GROUPS["joins"], "measures"]):
        total += names.data_bytes(args) + args.pair_rows * names.BYTES_PER_PAIR
    if "cancel" in args.sections:
        total += args.rows * cancel.BYTES_PER_ROW
    if "tpch" in args.sections:
        total += int(args.scale * tpch.BYTES)
    if "clickbench" in args.sections:
        total += args.click_rows * clickbench.BYTES_PER_ROW
    if "sweep" in args.sections:
        total += sum(map(sweep_cases.data_bytes, args.sweep_rows))
    return total


def among(queries: Collection[str], chosen: list[str] | None) -> list[str]:
    return [name for name in queries if not chosen or name in chosen]


def run_query_sections(
    args: argparse.Namespace, cluster: Cluster, report: Report, files: list[Path]
) -> None:
    queries = offloadable(cluster, among(h2o.QUERIES, args.queries))
    with postgres_session(cluster) as session:
        checksums = {name: Checksum.of(session, h2o.QUERIES[name]) for name in queries}
    sections = QuerySections(cluster, report, checksums, not args.no_check)
    if "duckdb" in args.sections:
        with report.step("DuckDB"):
            sections.duckdb(args.duckdb, files)
    for file in files:
        file.unlink()
    if "postgres" in args.sections:
        with report.step("PostgreSQL"):
            sections.postgres(among(queries, args.postgres_queries), args.postgres_cap)
    for device in args.devices:
        for section in ("streaming", "cold", "resident"):
            if section in args.sections:
                with report.step(f"{device} {section}"):
                    sections.gpuagg(device, section)
        if "bytes" in args.sections:
            sections.bytes_per_row(device)
    report.print_times(queries, args.devices)
    if report.timings and (unchecked := [q for q in queries if q not in sections.references]):
        print(f"no peer gave an answer to check against: {', '.join(unchecked)}")


def run_other_sections(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    if "overhead" in args.sections:
        with report.step("overhead"):
            overhead.measure(cluster, report)
    writers = WriterSections(cluster, report, args.rows)
    scenarios: dict[str, Callable[[str], None]] = {
        "scattered": writers.scattered,
        "append": lambda device: writers.append(device, args.append_seconds),
        "unvacuumed": writers.unvacuumed,
        "pgbench": lambda device: writers.pgbench(device, args.pgbench_seconds),
    }
    for section, scenario in scenarios.items():
        for device in args.devices if section in args.sections else []:
            with report.step(f"{device} {section}"):
                scenario(device)


def run_h2o(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    with report.step(f"load {args.rows:,} rows"):
        files = h2o.load(cluster, args.rows)
    run_query_sections(args, cluster, report, files)
    run_other_sections(args, cluster, report)


def run_similarity(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    with report.step("load names"):
        tables = [names.load(cluster, args)]
    if args.pair_rows:
        with report.step(f"load {args.pair_rows:,} pairs, with generated probes"):
            tables.append(names.load_pairs(cluster, args.pair_rows))
    report.setup["names"] = {"generated": not args.names, **{t.name: t.rows for t in tables}}
    each = [SimilaritySections(cluster, report, t, args.devices, args.build_cap) for t in tables]
    if wants(args, ["search", "inserts"]):
        with report.step("build indexes"):
            similarity.build(each)

    def run_steps(table: names.Table, *steps: tuple[Callable[[], None], list[str]]) -> None:
        for step, wanted_by in steps:
            if wants(args, wanted_by):
                with report.step(f"{table.name} {step.__name__}"):
                    step()

    for sections in each:
        run_steps(
            sections.table,
            (sections.scan, ["search", "codecs", "join"]),
            (sections.singles, ["search"]),
            (sections.batches, ["search"]),
        )
    joins = JoinSections(each[0], args.lookup_seconds, args.gpuagg_cap, args.sparse_dot_topn)
    run_steps(
        tables[0],
        (each[0].codecs, ["codecs"]),
        (MeasureSections(cluster, report, tables[0], args.devices).measures, ["measures"]),
        (each[0].inserts, ["inserts"]),
        (joins.build_for_joins, GROUPS["joins"]),
        (joins.join, ["join"]),
        (joins.self_join, ["self-join"]),
        (joins.clients, ["clients"]),
        (joins.writes, ["writes"]),
    )
    for sections in each[1:]:
        run_steps(sections.table, (sections.inserts, ["inserts"]))


def load_suite(
    args: argparse.Namespace, cluster: Cluster, report: Report, suite: Suite
) -> ModeSections:
    chosen = {name: suite.queries[name] for name in among(suite.queries, args.queries)}
    if args.alone:
        bare = [dataclasses.replace(table, indexes=[], constraints=[]) for table in suite.tables]
        suite = dataclasses.replace(suite, tables=bare)
    with report.step(f"{suite.name} load"):
        suite.load(cluster)
    return ModeSections(cluster, report, dataclasses.replace(suite, queries=chosen))


def run_postgres(
    args: argparse.Namespace, sections: ModeSections, default: list[str] | None = None
) -> None:
    queries = among(sections.suite.queries, args.postgres_queries or default)
    sections.run("off", "auto", queries, args.postgres_cap)


def run_tpch(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    report.setup["scale"] = args.scale
    with report.step(f"generate TPC-H at scale {args.scale:g}"):
        suite = tpch.generate(cluster, args.tpchgen, args.scale)
    sections = load_suite(args, cluster, report, suite)
    if not args.alone:
        run_postgres(args, sections)
        sections.duckdb(args.duckdb, args.postgres_cap, late_answers=True)
    shutil.rmtree(suite.tables[0].files[0].parents[1])
    for device in args.devices:
        sections.run_device(device, args.gpuagg_cap)


def run_clickbench(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    report.setup["click_rows"] = rows = args.click_rows
    print(f"{rows:,} generated page views, which are not ClickBench's data")
    sections = load_suite(args, cluster, report, clickbench.suite("clickbench", "views", rows))
    large = rows > clickbench.MOST_ROWS_FOR_PEERS
    if not args.alone:
        run_postgres(args, sections, clickbench.SELECTIVE if large else None)
    if not large and not args.alone:
        sections.suite = clickbench.exported(cluster, sections.suite)
        sections.duckdb(args.duckdb, args.postgres_cap, late_answers=False)
    for device in args.devices:
        sections.run_device(device, args.gpuagg_cap)
    if large and not args.alone:
        sample = clickbench.suite("clickbench sample", "sample_views", clickbench.SAMPLE_ROWS)
        load_suite(args, cluster, report, sample).check_only(args.devices)


def run_sweep(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    results: list[Measured] = []
    saved: dict[int, list[dict[str, Any]]] = {}
    report.setup["sweep"] = {"devices": args.devices, "sizes": saved}
    for rows in args.sweep_rows:
        database, first, caps = f"sweep{rows}", len(results), (args.postgres_cap, args.gpuagg_cap)
        with report.step(f"sweep load {rows:,} rows"):
            cases = sweep_cases.load(cluster, database, rows)
        with report.step(f"sweep {rows:,} rows"), cluster.connect(database) as session:
            sweep = Sweep(cluster, report, database, session, args.devices, *caps)
            try:
                for measured in sweep.run(cases, among(sweep_cases.QUERIES, args.queries)):
                    results.append(measured)
                    saved.setdefault(rows, []).append(dataclasses.asdict(measured))
            finally:
                report.save()
                sweep_report.print_times(results[first:], args.devices)
    sweep_report.print_summary(results, args.devices)


def run_benchmark(args: argparse.Namespace, cluster: Cluster) -> int:
    with cluster.connect() as session:
        status = session.record("SELECT * FROM gpuagg_status()")
    args.devices = args.devices or [status["device"]]
    if "gpu" in args.devices and status["device"] != "gpu":
        sys.exit(f"no GPU: {status['no_gpu_reason']}")
    version = pg_config("version")
    print(f"{version}, {CORES} cores, device {status['device_name']}")
    setup = {"rows": args.rows, "postgres": version, "cores": CORES, "status": status}
    report = Report(setup, args.json)
    if wants(args, H2O_SECTIONS):
        run_h2o(args, cluster, report)
    if wants(args, [*GROUPS["similarity"], *GROUPS["joins"], "measures"]):
        run_similarity(args, cluster, report)
    if "cancel" in args.sections:
        cancel.measure(cluster, report, args.devices, args.rows)
    if "tpch" in args.sections:
        run_tpch(args, cluster, report)
    if "clickbench" in args.sections:
        run_clickbench(args, cluster, report)
    if "sweep" in args.sections:
        run_sweep(args, cluster, report)
    report.save()
    return report.print_verdict()


@contextlib.contextmanager
def benchmark_cluster(args: argparse.Namespace, settings: dict[str, Any]) -> Iterator[Cluster]:
    if args.keep:
        link = build_dir() / "dev-cluster"
        by_hand.start(link, settings)
        yield by_hand.find(link)
        return
    with temporary_installation() as installation:
        if args.wrap_service:
            installation.wrap_service(args.wrap_service)
        with running_cluster(installation, settings) as cluster:
            yield cluster


def main() -> int:
    args = parse_arguments()
    if args.chart:
        chart.draw(*args.chart)
        return 0
    settings = server_settings(data_bytes(args)) | dict(each.split("=", 1) for each in args.set)
    with benchmark_cluster(args, settings) as cluster:
        try:
            status = run_benchmark(args, cluster)
        except Exception:
            print(f"the server log ends:\n{cluster.log_text()[-3000:]}")
            raise
        if args.then:
            env = cluster.env() | {"SERVER_LOG": str(cluster.log)}
            status |= subprocess.run(args.then, shell=True, env=env, check=False).returncode
        return status


if __name__ == "__main__":
    sys.exit(main())
