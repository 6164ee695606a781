"""A private copy of a PostgreSQL installation with gpuagg in it.

PostgreSQL finds its libraries and shared files relative to its own executable. A copy of that
executable, in a tree of symbolic links to everything else, therefore loads the gpuagg that was
installed into the tree, and nothing is written outside it.
"""

import contextlib
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))
CONDA_PATH_FIELD = 255
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class CommandError(Exception):
    """A program failed. The message holds its output."""


def check(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise CommandError(f"{shlex.join(map(str, done.args))} failed:\n{done.stdout}")
    return done.stdout


def run(
    command: Sequence[str | Path], env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end, with stderr merged into the captured stdout."""
    return subprocess.run(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


@functools.cache
def pg_config_path() -> str:
    wanted = os.environ.get("PG_CONFIG") or "pg_config"
    return shutil.which(wanted) or sys.exit(f"{wanted} not found: run scripts/setup")


@functools.cache
def pg_config(name: str) -> str:
    return check(run([pg_config_path(), f"--{name}"])).strip()


@contextlib.contextmanager
def other_postgres(path: str) -> Iterator[None]:
    """Within the block, all of the harness works as if PG_CONFIG were this."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PG_CONFIG=path))
        for cached in (pg_config_path, pg_config):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        yield


def pg_major() -> int:
    return int("".join(c if c.isdigit() else " " for c in pg_config("version")).split()[0])


def build_dir() -> Path:
    """GPUAGG_BUILD_DIR keeps builds with different flags apart."""
    return Path(os.environ.get("GPUAGG_BUILD_DIR") or ROOT / "build").resolve() / str(pg_major())


def make(*arguments: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs the project's Makefile out of tree, adding the variables in GPUAGG_MAKE_ARGS."""
    build_dir().mkdir(parents=True, exist_ok=True)
    command: list[str | Path] = ["make", "--no-print-directory", f"-j{CORES}"]
    command += ["-C", build_dir(), "-f", ROOT / "Makefile", f"PG_CONFIG={pg_config_path()}"]
    return run([*command, *shlex.split(os.environ.get("GPUAGG_MAKE_ARGS", "")), *arguments], env)


def build() -> None:
    print(f"building gpuagg for PostgreSQL {pg_major()} in {build_dir()}", flush=True)
    check(make("all"))


def build_and_install(root: Path) -> None:
    build()
    check(make("install", f"DESTDIR={root}"))


def link_missing(source: Path, view: Path) -> None:
    """Links what `source` has and `view` lacks into `view`."""
    view.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        twin = view / entry.name
        if not os.path.lexists(twin):
            twin.symlink_to(entry)
        elif twin.is_dir() and not twin.is_symlink():
            link_missing(entry, twin)


@dataclass(frozen=True)
class Installation:
    """A folder that holds the relocated installation, and the clusters made from it."""

    home: Path

    def path(self, name: str) -> Path:
        """The relocated counterpart of a pg_config directory, such as "bindir"."""
        return self.home / "root" / pg_config(name).lstrip("/")

    def program(self, name: str) -> Path:
        return self.path("bindir") / name

    @functools.cached_property
    def sanitizer_variables(self) -> list[str]:
        """What a server needs in its environment to load a library built with SANITIZE=1."""
        libraries = check(run(["ldd", self.path("pkglibdir") / "gpuagg.so"]))
        if not (runtime := re.search(r"/\S*libasan\S*", libraries)):
            return []
        # PostgreSQL frees little before it exits, and CUDA maps memory into the shadow gap.
        options = "detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0"
        return [
            f"LD_PRELOAD={runtime[0]}",
            f"ASAN_OPTIONS={options}:quarantine_size_mb=16",
            "UBSAN_OPTIONS=print_stacktrace=1",
        ]

    def populate(self, install: Callable[[Path], None] = build_and_install) -> None:
        os.umask(0o022)
        self.home.chmod(0o755)
        # Install before linking, so that no file is ever written through a link.
        install(self.home / "root")
        self.path("bindir").mkdir(parents=True, exist_ok=True)
        for name in ("postgres", "initdb", "pg_ctl"):
            self._copy_program(name)
        for name in ("bindir", "pkglibdir", "sharedir", "libdir"):
            link_missing(Path(pg_config(name)), self.path(name))

    def _copy_program(self, name: str) -> None:
        # conda's builds cannot follow their executable. Their paths sit in zero-padded fields,
        # which conda fills in when it installs them, so the copy gets its own paths the same way.
        image = (Path(pg_config("bindir")) / name).read_bytes()
        for directory in ("pkglibdir", "sharedir"):
            old, new = (
                os.fsencode(path).ljust(CONDA_PATH_FIELD, b"\0")
                for path in (pg_config(directory), self.path(directory))
            )
            if len(old) == len(new):
                image = image.replace(b"\0" + old, b"\0" + new)
        self.program(name).write_bytes(image)
        self.program(name).chmod(0o755)

    def wrap_service(self, command: str) -> None:
        """Makes every cluster start gpuagg-service under a tool such as compute-sanitizer."""
        service = self.path("pkglibdir") / "gpuagg-service"
        real = service.rename(service.with_suffix(".real"))
        service.write_text(f'#!/bin/sh\nexec {command} {shlex.quote(str(real))} "$@"\n')
        service.chmod(0o755)


def interrupt_once(*_: object) -> None:
    """timeout(1) signals twice, and the second must not cut the cleaning up short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


@contextlib.contextmanager
def temporary_installation() -> Iterator[Installation]:
    """Builds and installs gpuagg, and removes it on exit, on SIGTERM and SIGHUP too."""
    for number in ENDING_SIGNALS:
        signal.signal(number, interrupt_once)
    with tempfile.TemporaryDirectory(prefix="gpuagg-", ignore_cleanup_errors=True) as home:
        installation = Installation(Path(home))
        try:
            installation.populate()
            yield installation
        except CommandError as error:
            sys.exit(str(error))
