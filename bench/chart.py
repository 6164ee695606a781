"""Draws the sweep's results as SVG: a panel for each size, and in it a line for each family."""

import json
import math
from html import escape
from pathlib import Path
from typing import Any

FAMILIES = {
    "key": "Key types",
    "order": "Sorted and skewed keys",
    "agg": "Aggregates",
    "gpu": "gpu_* aggregates",
    "function": "Functions",
    "join": "Joins",
    "result": "Large results",
    "index": "Indexed conditions",
    "correlated": "Correlated subqueries",
    "partitions": "Partitions",
    "search": "Similarity, against a scan",
    "clients": "16 clients",
}
COLOURS = {"cold": "#d55e00", "resident": "#0072b2"}
LEFT, TOP, PANEL, GAP, LINE = 165, 76, 190, 18, 26
LEAST_POWER, MOST_POWER = -0.7, 3.7


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def mark(x: float, y: float, cache: str, at_least: bool) -> str:
    paint = f'fill="{COLOURS[cache]}" fill-opacity=".6"'
    if at_least:
        return f'<path d="M{x - 3:.0f} {y - 4:.0f}l8 4-8 4z" {paint}/>'
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" {paint}/>'


def panel(left: float, size: int, results: list[dict[str, Any]], device: str) -> list[str]:
    def place(ratio: float) -> float:
        power = min(max(math.log10(ratio), LEAST_POWER), MOST_POWER)
        return left + PANEL * (power - LEAST_POWER) / (MOST_POWER - LEAST_POWER)

    height = LINE * len(FAMILIES)
    parts = [text(left + PANEL / 2, TOP - 8, f"{size:,} rows", style='font-weight="bold"')]
    parts += [
        f'<rect x="{left}" y="{TOP + n * LINE}" width="{PANEL}" height="{LINE}" fill="#f2f2f2"/>'
        for n in range(0, len(FAMILIES), 2)
    ]
    for ratio in (1, 10, 100, 1000):
        colour = "#333" if ratio == 1 else "#ccc"
        parts.append(f'<path d="M{place(ratio):.0f} {TOP}v{height}" stroke="{colour}"/>')
        parts.append(text(place(ratio), TOP + height + 15, f"{ratio:,}x"))
    for each in results:
        line, off = list(FAMILIES).index(each["name"].split("_")[0]), each["timings"]["off"]
        for n, cache in enumerate(COLOURS):
            if auto := each["timings"].get(f"{device} {cache} auto"):
                y, at_least = (
                    TOP + LINE * (line + 0.3 + 0.4 * n),
                    off["over_cap"] > auto["over_cap"],
                )
                parts.append(mark(place(off["ms"] / auto["ms"]), y, cache, at_least))
    return parts


def draw(results: Path, picture: Path) -> None:
    """`results` is a file that --json wrote. The first of its devices is drawn."""
    run = json.loads(results.read_text())
    sizes, device = run["sweep"]["sizes"], run["sweep"]["devices"][0]
    width, height = LEFT + max(len(sizes), 3) * (PANEL + GAP), TOP + LINE * len(FAMILIES) + 26
    name = run["status"]["device_name"] if device == run["status"]["device"] else "the CPU device"
    title = f"Times as fast as {run['postgres']} on {run['cores']} cores, under auto with {name}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(LEFT, 20, title, "start", 'font-size="14"'),
    ]
    legend = ["cold cache", "resident", "at least: PostgreSQL was stopped"]
    for n, words in enumerate(legend):
        parts.append(mark(LEFT + 4 + 100 * n, 39, "resident" if n else "cold", n == 2))
        parts.append(text(LEFT + 14 + 100 * n, 43, words, "start"))
    for n, family in enumerate(FAMILIES.values()):
        parts.append(text(LEFT - 8, TOP + LINE * (n + 0.5) + 4, family, "end"))
    for n, (size, measured) in enumerate(sizes.items()):
        parts += panel(LEFT + n * (PANEL + GAP), int(size), measured, device)
    picture.write_text("\n".join([*parts, "</svg>\n"]))
