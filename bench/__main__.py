"""Runs gpuagg, parallel PostgreSQL and DuckDB on the h2o table, in a throwaway cluster.

A time is planning plus execution under EXPLAIN (ANALYZE, TIMING OFF): the median of five runs,
or fewer for a slow query, and for PostgreSQL the better of two. Exits 1 if an answer is wrong.
The cluster is made in TMPDIR, and needs about 300 bytes there for each row.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from bench import h2o, overhead
from bench.checksum import Checksum
from bench.queries import QuerySections, offloadable, postgres_session
from bench.report import Report
from bench.writers import WriterSections
from test.harness.cluster import Cluster, running_cluster
from test.harness.install import CORES, pg_config, temporary_installation

GROUPS = {
    "main": ["duckdb", "postgres", "streaming", "cold", "resident", "bytes"],
    "writers": ["scattered", "append", "unvacuumed", "pgbench"],
    "peers": ["duckdb", "postgres"],
    "none": [],
}
GROUPS["all"] = [*GROUPS["main"], "overhead", *GROUPS["writers"]]


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{unknown.pop()} is not in {', '.join(choices)}")
        return [name for word in text.split(",") for name in GROUPS.get(word, [word])]

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    sections = [*GROUPS["all"], *GROUPS]
    add = parser.add_argument
    add("--rows", type=h2o.row_count, default="2M", help="such as 500k or 100M (default: 2M)")
    add("--devices", type=list_of(["gpu", "cpu"]), help="default: gpu if there is one, else cpu")
    add("--sections", type=list_of(sections), default="main", help=", ".join(sections))
    add("--queries", type=list_of(h2o.QUERIES), help="default: all that gpuagg can run")
    add("--postgres-queries", type=list_of(h2o.QUERIES), help="the only ones PostgreSQL runs")
    add("--postgres-cap", type=float, default=8, metavar="SECONDS", help="default: %(default)s")
    add("--duckdb", type=Path, action="append", default=[], metavar="FOLDER",
        help="a folder that holds the duckdb module; may be repeated")  # fmt: skip
    add("--no-check", action="store_true", help="do not check gpuagg's answers to each query")
    add("--append-seconds", type=int, default=60, help="default: %(default)s")
    add("--pgbench-seconds", type=int, default=5, help="for each of 4 runs (default: %(default)s)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a server setting")
    add("--wrap-service", metavar="COMMAND", help="start gpuagg-service under this, such as ncu")
    add("--then", metavar="COMMAND", help="a shell command to run at the end; psql finds table x")
    add("--json", type=Path, metavar="FILE", help="write all results and plan properties here")
    return parser.parse_args()


@contextlib.contextmanager
def step(report: Report, title: str) -> Iterator[None]:
    """Prints how long a step took, and saves the results so far in case the run is cut short."""
    start = time.monotonic()
    yield
    times = " ".join(f"{query}={t.ms:.2f}" for query, t in report.timings.get(title, {}).items())
    print(f"[{time.monotonic() - start:5.1f} s] {title} {times}".rstrip())
    report.save()


def run_query_sections(
    args: argparse.Namespace, cluster: Cluster, report: Report, files: list[Path]
) -> None:
    names = offloadable(cluster, args.queries or list(h2o.QUERIES))
    with postgres_session(cluster) as session:
        checksums = {name: Checksum.of(session, h2o.QUERIES[name]) for name in names}
    sections = QuerySections(cluster, report, checksums, not args.no_check)
    if "duckdb" in args.sections:
        with step(report, "DuckDB"):
            sections.duckdb(args.duckdb, files)
    for file in files:
        file.unlink()
    if "postgres" in args.sections:
        with step(report, "PostgreSQL"):
            chosen = [name for name in names if name in (args.postgres_queries or names)]
            sections.postgres(chosen, args.postgres_cap)
    for device in args.devices:
        for section in ("streaming", "cold", "resident"):
            if section in args.sections:
                with step(report, f"{device} {section}"):
                    sections.gpuagg(device, section)
        if "bytes" in args.sections:
            sections.bytes_per_row(device)
    report.print_times(names, args.devices)
    if report.timings and (unchecked := [n for n in names if n not in sections.references]):
        print(f"no peer gave an answer to check against: {', '.join(unchecked)}")


def run_other_sections(args: argparse.Namespace, cluster: Cluster, report: Report) -> None:
    if "overhead" in args.sections:
        with step(report, "overhead"):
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
            with step(report, f"{device} {section}"):
                scenario(device)


def run_benchmark(args: argparse.Namespace, cluster: Cluster) -> int:
    with cluster.connect() as session:
        status = session.record("SELECT * FROM gpuagg_status()")
    args.devices = args.devices or [status["device"]]
    if "gpu" in args.devices and status["device"] != "gpu":
        sys.exit(f"no GPU: {status['no_gpu_reason']}")
    version = pg_config("version")
    print(f"{args.rows:,} rows, {version}, {CORES} cores, device {status['device_name']}")
    setup = {"rows": args.rows, "postgres": version, "cores": CORES, "status": status}
    report = Report(setup, args.json)
    with step(report, "load"):
        files = h2o.load(cluster, args.rows)
    run_query_sections(args, cluster, report, files)
    run_other_sections(args, cluster, report)
    report.save()
    wrong = list(report.answers.values()).count(False)
    print(f"{len(report.answers)} answers checked, {wrong} wrong")
    return int(wrong > 0)


def main() -> int:
    args = parse_arguments()
    settings = h2o.server_settings(args.rows) | dict(each.split("=", 1) for each in args.set)
    with temporary_installation() as installation:
        if args.wrap_service:
            installation.wrap_service(args.wrap_service)
        with running_cluster(installation, settings) as cluster:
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
