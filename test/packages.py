"""Installs gpuagg from a .deb and from a git clone, and runs a GROUP BY and a search in each.

The .deb is made from `make dist`'s archive. Both have what is committed, are built outside this
checkout, and go into a private copy of the PostgreSQL that PG_CONFIG names.
"""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from test.harness.answers import gpuagg_nodes
from test.harness.cluster import running_cluster
from test.harness.install import CORES, ROOT, CommandError, Installation, check, pg_config_path, run

VERSION = json.loads((ROOT / "META.json").read_text())["version"]


def make(folder: Path, *arguments: str | Path) -> None:
    settings = [f"PG_CONFIG={pg_config_path()}", *shlex.split(os.getenv("GPUAGG_MAKE_ARGS", ""))]
    check(run(["make", f"-j{CORES}", "-C", folder, *settings, *arguments]))


def from_package(work: Path, root: Path) -> None:
    make(work, "-f", ROOT / "Makefile", "dist")
    check(run(["tar", "-C", work, "-xf", work / f"gpuagg-{VERSION}.tar.gz"]))
    make(work / f"gpuagg-{VERSION}", "deb")
    (package,) = work.glob(f"gpuagg-{VERSION}/*.deb")
    check(run(["dpkg-deb", "--extract", package, root]))


def from_clone(work: Path, root: Path) -> None:
    check(run(["git", "clone", ROOT.as_uri(), work / "clone"]))
    make(work / "clone", "install", f"DESTDIR={root}")


def works(install: Callable[[Path, Path], None]) -> bool:
    with tempfile.TemporaryDirectory(prefix="gpuagg-") as home:
        installation = Installation(Path(home))
        with tempfile.TemporaryDirectory(prefix="gpuagg-") as work:
            installation.populate(lambda root: install(Path(work), root))
        with (
            running_cluster(installation, {"gpuagg.mode": "require"}) as cluster,
            cluster.connect() as db,
        ):
            db.run(
                "CREATE TABLE t AS SELECT i % 2 k, 'n' || i AS name "
                "FROM generate_series(1, 9999) i",
                "CREATE INDEX ON t USING gpuagg (name)",
                "ANALYZE t",
            )
            grouping = "SELECT k, count(*) FROM t GROUP BY k ORDER BY k"
            return (
                db.rows(grouping) == [("0", "4999"), ("1", "5000")]
                and bool(gpuagg_nodes(db.explain(grouping)))
                and db.value("SELECT name FROM t ORDER BY name <~> 'n1234' LIMIT 1") == "n1234"
                and db.rows("SELECT FROM gpuagg_stats WHERE searches > 0") == [()]
                and db.value("SELECT version FROM gpuagg_status()") == VERSION
            )


def main() -> int:
    failed = 0
    for install in (from_package, from_clone):
        try:
            passed = works(install)
        except CommandError as error:
            print(error)
            passed = False
        print(install.__name__, "ok" if passed else "FAILED")
        failed += not passed
    print(f"{2 - failed} passed, {failed} failed")
    return failed


if __name__ == "__main__":
    sys.exit(main())
