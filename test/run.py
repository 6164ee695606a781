"""Builds gpuagg and runs its unit, pg_regress and Python tests, in throwaway clusters.

PG_CONFIG chooses the PostgreSQL. GPUAGG_MAKE_ARGS adds variables to the build, such as
"WERROR=1 CUDA_ARCHS=90", and GPUAGG_BUILD_DIR moves it from build/.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import sys
import time
import traceback
import unittest
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, fields
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from test.harness.case import ClusterTest, Options
from test.harness.cluster import Cluster, temporary_cluster, wait_until
from test.harness.install import CORES, ROOT, Installation, build_dir, make, temporary_installation

# Many clusters share one device, so none may take the memory that it would by default.
TEST_SETTINGS = {
    "autovacuum": "off",
    "shared_buffers": "128MB",
    "work_mem": "32MB",
    "max_worker_processes": 12,
    "statement_timeout": "180s",
    "gpuagg.memory_limit": "3GB",
    "gpuagg.cache_size": "512MB",
}

# Small tests that reach every kernel between them.
SANITIZER_TESTS = [
    r"^regress$",
    r"GeneratedSmall",
    r"GeneratedMedium",
    r"Kernels",
    r"Slices",
    r"TopN",
    r"\.Actions\.",
    r"SearchKernel",
]

# Slow tests that have little to do with the version of PostgreSQL, or that others overlap.
LEFT_OUT_IF_QUICK = [
    r"\.(Faults|FailedLaunches|Hangs|BackendMemory|Kernels|Slices|Distances|Shards|NoGpu|ServiceLife|Clients)\.",
    r"\.Generated(Large|Medium|Aggregates|Expressions|Joins|Partitions|Sets|Queries)",
    r"test_limits",
    r"\.Passes\.",
]

# Some builds of PostgreSQL lack ICU. A test that is stopped by that counts as skipped.
NO_ICU = re.compile(r'-x-icu" for encoding \S+ does not exist|ICU is not supported in this build')
SERVICE_LINE = re.compile(r"gpuagg-service[: ].*")
SANITIZER_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")


@dataclass
class Outcome:
    passed: int = 0
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


# A job's name, its outcome and its seconds.
JobResult = tuple[str, Outcome, float]


@dataclass(frozen=True)
class Runner:
    """Runs one job: "unit", "regress", or the chosen tests of one class."""

    template: Cluster
    options: Options
    sanitizing: bool

    def __call__(self, job: tuple[str, list[str]]) -> JobResult:
        name, tests = job
        outcome, start = Outcome(), time.monotonic()
        try:
            if name == "unit":
                self.unit(outcome)
            elif name == "regress":
                self.regress(outcome)
            else:
                self.python(tests, outcome)
        except Exception:
            outcome.failures.append(f"{name}\n{traceback.format_exc()}")
        return name, outcome, time.monotonic() - start

    @contextlib.contextmanager
    def cluster(self, settings: dict[str, Any]) -> Iterator[Cluster]:
        with temporary_cluster(self.template.installation, settings, self.template) as cluster:
            cluster.start()
            yield cluster
            if self.sanitizing:
                check_sanitizer(cluster)

    def unit(self, outcome: Outcome) -> None:
        done = make("unit")
        totals = re.findall(r"(?m)^(\d+) passed, (\d+) failed$", done.stdout)
        outcome.passed = sum(int(passed) for passed, _ in totals)
        if done.returncode or not totals or any(int(failed) for _, failed in totals):
            outcome.failures.append(f"unit\n{done.stdout[-6000:]}")

    def regress(self, outcome: Outcome) -> None:
        # As on a stock server, the library is not preloaded.
        with self.cluster({"session_preload_libraries": ""}) as cluster:
            chosen = []
            if not has_icu(cluster):
                needs_icu = {
                    f.stem: "icu" in (ROOT / "sql" / f"{f.stem}.sql").read_text()
                    for f in sorted(ROOT.glob("expected/*.out"))
                }
                chosen = [f"REGRESS={' '.join(n for n in needs_icu if not needs_icu[n])}"]
                outcome.skipped = [f"regress {n}: it needs ICU" for n in needs_icu if needs_icu[n]]
            done = make("installcheck", *chosen, env=cluster.env())
            outcome.passed = len(re.findall(r"(?m)^ok \d+|\.\.\. ok\b", done.stdout))
            failed = re.findall(r"(?m)^not ok \d+.*|^.*\.\.\. FAILED.*", done.stdout)
            outcome.failures += [f"regress: {line}" for line in failed]
            if failed:
                outcome.failures[-1] += "\n" + (build_dir() / "regression.diffs").read_text()[:8000]
            elif done.returncode or not outcome.passed:
                outcome.failures.append(f"regress\n{done.stdout}")
            with cluster.connect() as session:
                used = session.rows("SELECT device FROM gpuagg_stats WHERE queries > 0")
            if used != [(self.options.device,)]:
                outcome.failures.append(f"regress ran on {used}, not on the {self.options.device}")

    def python(self, names: list[str], outcome: Outcome) -> None:
        tests = list(flatten(unittest.defaultTestLoader.loadTestsFromNames(names)))
        owner = cast(type[ClusterTest], type(tests[0]))
        result = unittest.TestResult()
        with self.cluster(owner.server_settings) as cluster:
            owner.cluster, owner.options = cluster, self.options
            icu = has_icu(cluster)
            unittest.TestSuite(tests).run(result)
            problems: dict[str, str] = {}
            skipped = {test.id().split()[0]: reason for test, reason in result.skipped}
            for test, text in result.errors + result.failures:
                if not icu and NO_ICU.search(text):
                    skipped[test.id().split()[0]] = "it needs ICU"
                else:
                    problems.setdefault(test.id().split()[0], f"{test.id()}\n{text}")
            outcome.failures += problems.values()
            if problems:
                said = SERVICE_LINE.findall(cluster.log_text())
                outcome.failures[-1] += "\n".join(said[:20])
            outcome.skipped = [f"{name}: {reason}" for name, reason in skipped.items()]
            outcome.passed = max(result.testsRun - len(skipped | problems), 0)


def has_icu(cluster: Cluster) -> bool:
    with cluster.connect() as session:
        return bool(session.rows("SELECT FROM pg_collation WHERE collname = 'und-x-icu'"))


def check_sanitizer(cluster: Cluster) -> None:
    """Ends the cluster's service, which makes compute-sanitizer print its summary."""
    with cluster.connect() as session:
        os.kill(int(session.value("SELECT service_pid FROM gpuagg_status()")), signal.SIGTERM)

    def counts() -> list[str]:
        return SANITIZER_SUMMARY.findall(cluster.log_text())

    with contextlib.suppress(TimeoutError):
        wait_until(counts, "compute-sanitizer has finished", 30)
    if set(counts()) != {"0"}:
        report = re.findall(r"(?m)^.*=========.*$", cluster.log_text())
        text = "\n".join(report[:80] + report[80:][-2:]) or cluster.log_text()[-3000:]
        raise AssertionError(f"compute-sanitizer gave no clean summary:\n{text}")


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def find_jobs(patterns: list[str], skipped: list[str]) -> dict[str, list[str]]:
    """Maps each job that the patterns choose to the names of its Python tests."""

    def chosen(name: str) -> bool:
        wanted = not patterns or any(re.search(pattern, name) for pattern in patterns)
        return wanted and not any(re.search(pattern, name) for pattern in skipped)

    loader = unittest.TestLoader()
    suite = loader.discover(str(ROOT / "test"), top_level_dir=str(ROOT))
    if loader.errors:
        sys.exit("\n".join(map(str, loader.errors)))
    jobs: dict[str, list[str]] = {name: [] for name in ("unit", "regress") if chosen(name)}
    classes: dict[str, type] = {}
    for test in flatten(suite):
        if classes.setdefault(type(test).__name__, type(test)) is not type(test):
            sys.exit(f"two test classes are named {type(test).__name__}")
        if chosen(test.id()):
            jobs.setdefault(type(test).__name__, []).append(test.id())
    return jobs


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/test", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="regular expressions for unit, regress or module.Class.test")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="fail unless the tests ran on it")
    add("--sanitizer", choices=["memcheck", "racecheck"], help="a reduced set, on the GPU")
    add("--skip", action="append", default=[], metavar="PATTERN", help="leave these tests out")
    add("--quick", action="store_true", help="leave out the slowest tests")
    add("--jobs", "-j", type=int, default=CORES, help="clusters at a time (default: %(default)s)")
    add("--seed", type=int, default=1, help="for the generated queries and the stress test")
    add("--queries", type=int, help="generated queries per small table; large tables get fewer")
    add("--stress-checks", type=int, default=300, help="comparisons in the stress test")
    add("--faults", type=int, default=60, help="random faults to inject (default: %(default)s)")
    add("--fault-stride", type=int, default=47, help="on a GPU, fail one call in so many")
    add("--crashes", type=int, default=8, help="while an index is written (default: %(default)s)")
    add("--damages", type=int, default=60, help="randomly damaged indexes (default: %(default)s)")
    add("--load-seconds", type=int, default=3, help="for 64 clients (default: %(default)s)")
    add("--smith-queries", type=int, default=300, help="from SQLsmith (default: %(default)s)")
    add("--upgrade-from", metavar="PG_CONFIG", help="an older PostgreSQL, to test pg_upgrade from")
    add("--list", action="store_true", help="print the chosen tests and run nothing")
    return parser.parse_args()


def prepare_template(template: Cluster, device: str) -> None:
    """Creates the extension, checks that the device is there, and stops the cluster for copying."""
    template.start()
    with template.connect() as session:
        session.run("CREATE EXTENSION gpuagg")
        status = session.record("SELECT * FROM gpuagg_status()")
    if status["device"] != device:
        sys.exit(f"no {device} device: {status['no_gpu_reason']}\n0 passed, 1 failed")
    print(f"testing on the {device} device: {status['device_name']}")
    template.stop()


def finished_jobs(
    runner: Runner, jobs: dict[str, list[str]], at_once: int
) -> Generator[JobResult, None, None]:
    """Each job has a process group of its own, which is killed if this process is interrupted."""

    def work(job: tuple[str, list[str]], results: Connection) -> None:
        os.setpgid(0, 0)
        results.send(runner(job))

    fork, waiting = multiprocessing.get_context("fork"), list(jobs.items())
    running: dict[Any, BaseProcess] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job, (reader, writer) = waiting.pop(0), fork.Pipe(duplex=False)
                running[reader] = fork.Process(target=work, args=(job, writer), name=job[0])
                running[reader].start()
                writer.close()
            for ready in cast(list[Connection], wait(list(running))):
                name = running[ready].name
                try:
                    yield ready.recv()
                except EOFError:
                    yield name, Outcome(failures=[f"{name}: its process died"]), 0
                running.pop(ready).join()
                ready.close()
    finally:
        for process in running.values():
            print(f"interrupted: {process.name}")
            with contextlib.suppress(ProcessLookupError, TypeError):
                os.killpg(cast(int, process.pid), signal.SIGKILL)


def abandon_clusters(installation: Installation) -> None:
    """Stops those that killed jobs have left, and shows what their services last said."""
    for file in installation.home.glob("c*/data/postmaster.pid"):
        with contextlib.suppress(OSError, IndexError):
            os.kill(int(file.read_text().split()[0]), signal.SIGQUIT)
            log = Cluster(installation, file.parents[1]).log_text()
            print(*SERVICE_LINE.findall(log)[-20:], sep="\n")


def run_jobs(runner: Runner, jobs: dict[str, list[str]], at_once: int) -> Outcome:
    total = Outcome()
    with contextlib.ExitStack() as stack:
        stack.callback(abandon_clusters, runner.template.installation)
        results = stack.enter_context(contextlib.closing(finished_jobs(runner, jobs, at_once)))
        for name, outcome, seconds in results:
            verdict = f"{len(outcome.failures)} FAILED" if outcome.failures else "ok"
            print(f"{name:<28}{outcome.passed:>4} passed {seconds:6.1f} s  {verdict}")
            for failure in outcome.failures:
                print(f"\nFAILED {failure}")
            total.passed += outcome.passed
            total.skipped += outcome.skipped
            total.failures += outcome.failures
    return total


def main() -> int:
    args = parse_arguments()
    skipped = args.skip + LEFT_OUT_IF_QUICK * args.quick
    jobs = find_jobs(args.patterns or (SANITIZER_TESTS if args.sanitizer else []), skipped)
    if not jobs:
        sys.exit("no test matches")
    if args.list:
        print("\n".join(test for name, tests in jobs.items() for test in tests or [name]))
        return 0

    device = args.device = "gpu" if args.sanitizer else args.device
    args.queries = args.queries or (24 if args.sanitizer else 120)
    options = Options(*(getattr(args, option.name) for option in fields(Options)))
    with (
        temporary_installation() as installation,
        temporary_cluster(installation, {**TEST_SETTINGS, "gpuagg.device": device}) as template,
    ):
        prepare_template(template, device)
        if args.sanitizer:
            tool = shutil.which("compute-sanitizer") or sys.exit("compute-sanitizer not found")
            installation.wrap_service(shlex.join([tool, "--tool", args.sanitizer]))
        total = run_jobs(Runner(template, options, bool(args.sanitizer)), jobs, args.jobs)

    for failure in total.failures:
        print(f"failed: {failure.splitlines()[0]}")
    for skipped in total.skipped:
        print(f"skipped: {skipped}")
    print(f"{total.passed} passed, {len(total.failures)} failed")
    return int(bool(total.failures))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("interrupted")
