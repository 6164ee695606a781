"""What the tests read of a server's processes, and do to them."""

import contextlib
import os
import signal
from pathlib import Path

from test.harness.cluster import AS_SERVER_USER, wait_until
from test.harness.install import check, run


def state(folder: Path) -> str:
    """The letter for a process or a thread in /proc. It is X for one that has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return (folder / "stat").read_text().rpartition(")")[2].split()[0]
    return "X"


def threads(pid: int) -> list[Path]:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return list(Path(f"/proc/{pid}/task").iterdir())
    return []


def has_ended(pid: int) -> bool:
    return all(state(thread) in "ZX" for thread in threads(pid))


def kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid), "it has ended")


def suspend(pid: int) -> None:
    """Returns once every thread has stopped, which can be well after the signal is sent."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(state(thread) in "TtZX" for thread in threads(pid)), "it has stopped")


def memory_bytes(pid: int, field: str = "RssAnon") -> int:
    """A line of /proc/PID/status."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def socket_count(pid: int) -> int:
    return check(run([*AS_SERVER_USER, "ls", "-l", f"/proc/{pid}/fd"])).count("socket:")


def set_limit(pid: int, resource: str, soft: int | str) -> None:
    """`resource` is one of prlimit's, such as "data" or "fsize"."""
    check(run([*AS_SERVER_USER, "prlimit", f"--pid={pid}", f"--{resource}={soft}:"]))
