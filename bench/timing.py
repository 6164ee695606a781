"""How a query is timed. All times are in milliseconds."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from test.harness.answers import Node, gpuagg_nodes, plan_nodes, workers_launched
from test.harness.session import Session, SqlError

T = TypeVar("T")

QUERY_CANCELED = "57014"


@dataclass
class Timing:
    ms: float
    rows: int | None = None
    over_cap: bool = False
    client_ms: float | None = None
    first_ms: float | None = None
    cost: float | None = None  # the planner's
    offload: str = "no"
    node: Node = field(default_factory=dict)


def wall_time(action: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = action()
    return (time.perf_counter() - start) * 1000, result


def cpu_ms(pid: int) -> float:
    """What all of a process's threads have used so far, in steps of a clock tick."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def capped(session: Session, seconds: float) -> Iterator[None]:
    """A statement that takes longer is cancelled, and the rest of the block is skipped.

    The cap stays set. 0 is none.
    """
    session.set({"statement_timeout": int(seconds * 1000)})
    try:
        yield
    except SqlError as error:
        if error.sqlstate != QUERY_CANCELED:
            raise


def describe_offload(nodes: list[Node]) -> str:
    """Whether there is a GpuAgg node, and if the joins beneath it are its own or PostgreSQL's."""
    if any("Fallback" in node for node in nodes):
        return "fell back"
    words = ["yes" if nodes else "no"]
    if any("Joins" in node for node in nodes):
        words.append("own joins")
    if any("Join Type" in below for node in nodes for below in plan_nodes(node)):
        words.append("over joins")
    return ", ".join(words)


def through_sql(session: Session, sql: str) -> Timing:
    """Planning plus execution under EXPLAIN ANALYZE: every result row is made, none is sent."""
    explained = session.explain(sql)
    node: dict[str, Any] = {}
    if nodes := gpuagg_nodes(explained):
        node = {name: value for name, value in nodes[0].items() if name != "Plans"}
        node["Workers Launched"] = workers_launched(nodes[0])
        node["Planning Time"] = explained["Planning Time"]
    milliseconds = explained["Planning Time"] + explained["Execution Time"]
    rows = int(explained["Plan"]["Actual Rows"])
    cost = explained["Plan"]["Total Cost"]
    return Timing(milliseconds, rows, cost=cost, offload=describe_offload(nodes), node=node)


def median_run(measure: Callable[[], Timing], runs: int = 5, budget_ms: float = 2000) -> Timing:
    """The median of several runs. No run is started once the budget is spent."""
    timings = [measure()]
    while len(timings) < runs and sum(timing.ms for timing in timings) < budget_ms:
        timings.append(measure())
    median = statistics.median_low(timing.ms for timing in timings)
    return next(timing for timing in timings if timing.ms == median)
