"""A throwaway cluster, reachable only through a unix socket in its own private folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from test.harness.install import CommandError, Installation, check, run
from test.harness.session import Session

# PostgreSQL refuses to run as root.
NOBODY = 65534
AS_SERVER_USER = (
    ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    if os.geteuid() == 0
    else []
)

BASE_SETTINGS = {
    "listen_addresses": "",
    "port": 5432,
    "fsync": "off",
    "full_page_writes": "off",
    "jit": "off",
    "timezone": "UTC",
    "session_preload_libraries": "gpuagg",
}


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


@dataclass(frozen=True)
class Cluster:
    installation: Installation
    home: Path

    @property
    def data(self) -> Path:
        return self.home / "data"

    @property
    def log(self) -> Path:
        return self.home / "server.log"

    def env(self) -> dict[str, str]:
        """An environment in which psql, pgbench and pg_regress reach this cluster and no other."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env["PATH"] = f"{self.installation.path('bindir')}:{env.get('PATH', os.defpath)}"
        return env | {
            "PGHOST": str(self.home),
            "PGPORT": str(BASE_SETTINGS["port"]),
            "PGUSER": "postgres",
            "PGDATABASE": "postgres",
        }

    def tool(self, name: str, *arguments: str | Path) -> str:
        """Runs one of PostgreSQL's programs as the server's user, and returns its output."""
        return check(self._server_tool(name, *arguments))

    def _server_tool(self, name: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        # The server's user may have no access to the caller's working and home directories.
        prefix = [*AS_SERVER_USER, "env", "-C", str(self.home), f"HOME={self.home}"]
        prefix += self.installation.sanitizer_variables
        return run([*prefix, self.installation.program(name), *arguments], self.env())

    def initialize(self, settings: dict[str, Any], copy_of: "Cluster | None" = None) -> None:
        """Makes the data directory: empty, or as a copy of a stopped cluster's."""
        if AS_SERVER_USER:
            os.chown(self.home, NOBODY, NOBODY)
        if copy_of:
            check(run(["cp", "-a", copy_of.data, self.data]))
        else:
            options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            self.tool("initdb", "-D", self.data, "-U", "postgres", *options)
            self.configure(BASE_SETTINGS)
        self.configure({"unix_socket_directories": self.home, **settings})

    def configure(self, settings: dict[str, Any]) -> None:
        """Changes postgresql.conf, for the next start or reload."""
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def control(self, *arguments: str | Path) -> None:
        """Runs pg_ctl and waits for the action to finish."""
        done = self._server_tool("pg_ctl", "-D", self.data, "-w", "-t", "300", *arguments)
        if done.returncode:
            raise CommandError(f"{done.stdout}\n{self.log_text()[-4000:]}")

    def start(self) -> None:
        self.control("-l", self.log, "start")

    def stop(self, mode: str = "fast") -> None:
        if self._server_tool("pg_ctl", "-D", self.data, "status").returncode == 0:
            self.control("-m", mode, "stop")

    def remove(self) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self.home, ignore_errors=True)

    def log_text(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def connect(self, database: str = "postgres", user: str = "postgres") -> Session:
        # libpq reads these for whatever the connection string leaves out.
        for name in ("PGHOSTADDR", "PGSERVICE", "PGOPTIONS", "PGTZ", "PGDATESTYLE"):
            os.environ.pop(name, None)
        port = BASE_SETTINGS["port"]
        return Session(f"host='{self.home}' port={port} dbname={database} user={user}")

    def create_extension(self) -> None:
        for database in ("postgres", "template1"):
            with self.connect(database) as session:
                session.run("CREATE EXTENSION gpuagg")


@contextlib.contextmanager
def temporary_cluster(
    installation: Installation, settings: dict[str, Any], copy_of: Cluster | None = None
) -> Iterator[Cluster]:
    """Yields a cluster that is not yet started, and removes it on exit."""
    cluster = Cluster(installation, Path(tempfile.mkdtemp(dir=installation.home, prefix="c")))
    try:
        cluster.initialize(settings, copy_of)
        yield cluster
    finally:
        cluster.remove()


@contextlib.contextmanager
def running_cluster(installation: Installation, settings: dict[str, Any]) -> Iterator[Cluster]:
    """Yields a new, running cluster with the extension created."""
    with temporary_cluster(installation, settings) as cluster:
        cluster.start()
        cluster.create_extension()
        yield cluster
