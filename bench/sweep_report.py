"""Prints the sweep's times, and picks out the worst of them."""

import itertools
from collections import defaultdict

from bench.modes import MODES
from bench.report import figure, print_table
from bench.sweep import CACHES, LEFT_ALONE, Measured
from bench.timing import Timing

WORST = 8
ALLOWED_SLOWDOWN = 1.05

# A ratio, and the cells that say what it is of.
Finding = tuple[float, list[str]]


def cell(timing: Timing | None) -> str:
    if not timing:
        return "-"
    marks = {LEFT_ALONE: "*", "fell back": "!"}
    return ">" * timing.over_cap + figure(timing.ms) + marks.get(timing.offload, " ")


def print_times(results: list[Measured], devices: list[str]) -> None:
    engines = ["off", *map(" ".join, itertools.product(devices, CACHES, MODES))]
    heads = [short_name(engine) for engine in engines]
    lines = [[m.name, f"{m.rows:,}", *(cell(m.timings.get(e)) for e in engines)] for m in results]
    print_table([["ms", "rows", *heads], *lines])
    print(f"*: {LEFT_ALONE}. !: fell back to it.\n")


def short_name(engine: str) -> str:
    return "force" if engine.endswith("force") else engine.removesuffix(" auto")


def print_worst(title: str, heads: list[str], findings: list[Finding]) -> None:
    """Each case is listed once, with its worst ratio."""
    worst = {cells[0]: (ratio, cells) for ratio, cells in sorted(findings)}
    if worst:
        lines = [[*cells, figure(ratio)] for ratio, cells in sorted(worst.values(), reverse=True)]
        print()
        print_table([[title, *heads], *lines[:WORST]])


def slowdowns(results: list[Measured], against: str) -> list[Finding]:
    """Of auto, against off or against force on the same device and cache."""
    findings = []
    for each in results:
        for engine, auto in each.timings.items():
            state = engine.removesuffix(" auto")
            other = each.timings.get("off" if against == "off" else f"{state} force")
            if other and engine.endswith("auto") and not (other.over_cap and auto.over_cap):
                cells = [each.name, f"{each.rows:,}", state, cell(auto), cell(other)]
                findings.append((auto.ms / other.ms, cells))
    return findings


def print_growth(results: list[Measured], device: str) -> None:
    """From each size to the next, under force. 1 is in step with the rows."""
    times: dict[int, list[Finding]] = defaultdict(list)
    memories: dict[int, list[Finding]] = defaultdict(list)
    ordered = sorted(results, key=lambda each: (each.name, each.rows))
    for small, large in itertools.pairwise(ordered):
        if small.name != large.name or small.rows == large.rows:
            continue
        growth, rows = large.rows / small.rows, f"{small.rows:,} to {large.rows:,}"
        for cache in CACHES:
            a, b = (each.timings.get(f"{device} {cache} force") for each in (small, large))
            if a and b and not a.over_cap:
                cells = [large.name, rows, cache, cell(a), cell(b)]
                times[large.rows].append((b.ms / a.ms / growth, cells))
        before, after = (each.device_bytes.get(device, 0) / 2**20 for each in (small, large))
        if before >= 1 and after:
            cells = [large.name, rows, figure(before), figure(after)]
            memories[large.rows].append((after / before / growth, cells))
    for title, heads, by_size in [
        ("time", ["rows", "cache", "ms", "ms"], times),
        ("memory", ["rows", "MB", "MB"], memories),
    ]:
        lines = [
            [*cells, figure(ratio)]
            for size in sorted(by_size)
            for ratio, cells in sorted(by_size[size], reverse=True)[:3]
        ]
        if lines:
            print()
            print_table([[f"{device}: most growth in {title}", *heads, "over the rows'"], *lines])


def print_summary(results: list[Measured], devices: list[str]) -> None:
    for device in devices:
        print_growth(results, device)
    for against in ("force", "off"):
        heads = ["rows", "on", "auto, ms", f"{against}, ms", "ratio"]
        print_worst(f"worst of auto against {against}", heads, slowdowns(results, against))
    ratios = [ratio for ratio, _ in slowdowns(results, "off")]
    slower = sum(ratio > ALLOWED_SLOWDOWN for ratio in ratios)
    print(f"\nauto was over 5% slower than PostgreSQL in {slower} of {len(ratios)} measurements")
