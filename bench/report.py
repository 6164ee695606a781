"""The benchmark's results, as a table and as JSON."""

import contextlib
import dataclasses
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.timing import Timing

# By line, and then by column.
Figures = dict[str, dict[str, float]]


def figure(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def print_table(lines: list[list[str]]) -> None:
    """Aligns the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())


class Report:
    def __init__(self, setup: dict[str, Any], json_file: Path | None) -> None:
        self.setup = setup
        self.json_file = json_file
        self.timings: dict[str, dict[str, Timing]] = defaultdict(dict)
        self.facts: dict[str, dict[str, float]] = {}
        self.answers: dict[str, bool] = {}

    def add_facts(self, title: str, facts: dict[str, float]) -> None:
        """Records and prints figures that are not a time for each query."""
        self.facts[title] = facts
        print(f"{title}: {', '.join(f'{name} {figure(value)}' for name, value in facts.items())}")

    def add_table(self, title: str, figures: Figures) -> None:
        """The same for several lines, which need not all have every column."""
        self.facts |= {f"{title}, {name}": facts for name, facts in figures.items()}
        columns = list(dict.fromkeys(column for facts in figures.values() for column in facts))
        lines = [
            [name, *(figure(facts[column]) if column in facts else "-" for column in columns)]
            for name, facts in figures.items()
        ]
        print()
        print_table([[title, *columns], *lines])

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[None]:
        """Prints how long a step took, and saves the results in case the run is cut short."""
        start = time.monotonic()
        yield
        times = " ".join(f"{query}={t.ms:.2f}" for query, t in self.timings.get(title, {}).items())
        print(f"[{time.monotonic() - start:5.1f} s] {title} {times}".rstrip())
        self.save()

    def print_verdict(self) -> int:
        """Returns the exit status."""
        wrong = list(self.answers.values()).count(False)
        print(f"{len(self.answers)} answers checked, {wrong} wrong")
        return int(wrong > 0)

    def add_answer(self, what: str, agrees: bool) -> None:
        self.answers[what] = agrees
        if not agrees:
            print(f"WRONG ANSWER: {what}")

    def duckdbs(self, prefix: str) -> list[str]:
        return [e for e, row in self.timings.items() if row and e.startswith(f"{prefix}DuckDB")]

    def faster_duckdb(self, prefix: str = "") -> str | None:
        def mean(engine: str) -> float:
            return statistics.geometric_mean(t.ms for t in self.timings[engine].values())

        return min(self.duckdbs(prefix), key=mean, default=None)

    def time_line(self, engine: str, queries: list[str]) -> list[str]:
        timings = [self.timings[engine].get(query) for query in queries]
        return [engine, *(">" * t.over_cap + figure(t.ms) if t else "-" for t in timings), ""]

    def ratio_line(self, over: str, under: str, queries: list[str]) -> list[str]:
        """One engine's times divided by another's. A capped time gives a bound, or two none."""
        a, b = self.timings[over], self.timings[under]

        def cell(chosen: list[str]) -> str:
            if not (both := [query for query in chosen if query in a and query in b]):
                return "-"
            bound = ">" * any(a[q].over_cap for q in both) + "<" * any(b[q].over_cap for q in both)
            ratio = statistics.geometric_mean(a[query].ms / b[query].ms for query in both)
            return "?" if bound == "><" else bound + figure(ratio)

        return [f"{over} / {under}", *(cell([query]) for query in queries), cell(queries)]

    def print_times(self, queries: list[str], devices: list[str]) -> None:
        pairs: list[tuple[str | None, str]] = []
        for device in devices:
            streaming, cold, resident = (f"{device} {s}" for s in ("streaming", "cold", "resident"))
            pairs += [("PostgreSQL", streaming), (cold, streaming), ("PostgreSQL", resident)]
            pairs += [(self.faster_duckdb(), resident)]
        if self.timings:
            print()
            print_table(
                [["ms, or ratio", *queries, "geomean"]]
                + [self.time_line(engine, queries) for engine in self.timings]
                + [
                    self.ratio_line(over, under, queries)
                    for over, under in pairs
                    if over and over in self.timings and under in self.timings
                ]
            )

    def save(self) -> None:
        if self.json_file:
            timings = {
                engine: {query: dataclasses.asdict(timing) for query, timing in row.items()}
                for engine, row in self.timings.items()
            }
            content = {"timings": timings, "facts": self.facts, "answers": self.answers}
            self.json_file.write_text(json.dumps(self.setup | content, indent=1))
