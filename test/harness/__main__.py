"""Starts and stops a cluster for trying gpuagg by hand. PG_CONFIG chooses the PostgreSQL.

scripts/cluster build                     only build
scripts/cluster start [NAME=VALUE ...]    build, install and start, replacing any earlier one
scripts/cluster restart [NAME=VALUE ...]  rebuild and restart, keeping the data
scripts/cluster psql [ARGUMENT ...]       run psql in it
scripts/cluster env                       print the variables that point clients at it
scripts/cluster log                       print the server log
scripts/cluster stop                      stop it and delete it
"""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from test.harness.cluster import Cluster
from test.harness.install import CommandError, Installation, build, build_dir


def find(link: Path) -> Cluster:
    if not link.exists():
        sys.exit("no cluster: run scripts/cluster start")
    return Cluster(Installation(link.resolve()), link.resolve() / "cluster")


def stop(link: Path) -> None:
    if link.exists():
        find(link).remove()
        shutil.rmtree(link.resolve())
    link.unlink(missing_ok=True)


def start(link: Path, settings: dict[str, str]) -> None:
    stop(link)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(tempfile.mkdtemp(prefix="gpuagg-dev-"))
    cluster = find(link)
    cluster.installation.populate()
    cluster.home.mkdir(mode=0o700)
    cluster.initialize(settings)
    cluster.start()
    cluster.create_extension()
    print(f"started; the log is {cluster.log}")


def restart(cluster: Cluster, settings: dict[str, str]) -> None:
    cluster.stop()
    shutil.rmtree(cluster.installation.home / "root", ignore_errors=True)
    cluster.installation.populate()
    cluster.configure(settings)
    cluster.start()


def main(arguments: list[str]) -> None:
    link = build_dir() / "dev-cluster"
    settings = dict(word.split("=", 1) for word in arguments if "=" in word)
    match arguments:
        case ["build"]:
            build()
        case ["start", *_]:
            start(link, settings)
        case ["restart", *_]:
            restart(find(link), settings)
        case ["psql", *rest]:
            os.execvpe("psql", ["psql", "-X", *rest], find(link).env())
        case ["env"]:
            for name, value in find(link).env().items():
                if name.startswith("PG") or name == "PATH":
                    print(f"export {name}={shlex.quote(value)}")
        case ["log"]:
            print(find(link).log_text(), end="")
        case ["stop"]:
            stop(link)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except CommandError as error:
        sys.exit(str(error))
