"""How a query is timed. All times are in milliseconds."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from test.harness.answers import Node, gpuagg_nodes, workers_launched
from test.harness.session import Session

T = TypeVar("T")


@dataclass
class Timing:
    ms: float
    rows: int | None = None
    over_cap: bool = False
    client_ms: float | None = None
    node: Node = field(default_factory=dict)


def wall_time(action: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = action()
    return (time.perf_counter() - start) * 1000, result


def through_sql(session: Session, sql: str) -> Timing:
    """Planning plus execution under EXPLAIN ANALYZE: every result row is made, none is sent."""
    explained = session.explain(sql)
    node: dict[str, Any] = {}
    if nodes := gpuagg_nodes(explained):
        node = {name: value for name, value in nodes[0].items() if name != "Plans"}
        node["Workers Launched"] = workers_launched(nodes[0])
        node["Planning Time"] = explained["Planning Time"]
    milliseconds = explained["Planning Time"] + explained["Execution Time"]
    return Timing(milliseconds, int(explained["Plan"]["Actual Rows"]), node=node)


def median_run(measure: Callable[[], Timing], runs: int = 5, budget_ms: float = 2000) -> Timing:
    """The median of several runs. No run is started once the budget is spent."""
    timings = [measure()]
    while len(timings) < runs and sum(timing.ms for timing in timings) < budget_ms:
        timings.append(measure())
    median = statistics.median_low(timing.ms for timing in timings)
    return next(timing for timing in timings if timing.ms == median)
