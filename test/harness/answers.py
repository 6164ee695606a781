"""What "the same answer" means, and how to tell from a plan that gpuagg gave it."""

import csv
import math
from collections.abc import Collection, Iterator
from decimal import Context, Decimal
from typing import Any

from test.harness.session import Result, Row, Session

FLOAT4, FLOAT8, BPCHAR, NUMERIC = 700, 701, 1042, 1700
ELEMENT_TYPES = {1021: FLOAT4, 1022: FLOAT8, 1014: BPCHAR, 1231: NUMERIC}

# PostgreSQL rounds a float sum after every addition, and gpuagg only once.
TOLERANCE = {FLOAT4: 1e-4, FLOAT8: 1e-9}

# A covariance, or a figure made from one, can be zero where PostgreSQL's is a rounding error. This
# absolute tolerance is for arguments of up to a few hundred, in up to 100,000 rows.
MARGIN = 1e-8

Node = dict[str, Any]


def plan_nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("Plans", []):
        yield from plan_nodes(child)


def gpuagg_nodes(explained: dict[str, Any]) -> list[Node]:
    """The GpuAgg nodes of Session.explain()'s result, outermost first."""
    return [n for n in plan_nodes(explained["Plan"]) if n.get("Custom Plan Provider") == "GpuAgg"]


def workers_launched(node: Node) -> int:
    return sum(n.get("Workers Launched", 0) for n in plan_nodes(node))


def query_in_mode(session: Session, mode: str, sql: str) -> Result:
    """Runs a query under a gpuagg.mode, which stays set."""
    session.set({"gpuagg.mode": mode})
    return session.query(sql)


def usual_spelling(text: str | None, type_oid: int) -> str | None:
    """One spelling for all equal values: 1.0 and 1.00, 0 and -0, padded and unpadded."""
    if text is None:
        return None
    if element_type := ELEMENT_TYPES.get(type_oid):
        (elements,) = csv.reader([text[1:-1]], escapechar="\\")
        return str([e if e == "NULL" else usual_spelling(e, element_type) for e in elements])
    if type_oid == NUMERIC:
        return str(Decimal(text).normalize(Context(prec=len(text))))
    if type_oid in TOLERANCE:
        return repr(float(text) + 0.0)
    return text.rstrip(" ") if type_oid == BPCHAR else text


def difference(
    want: Result,
    got: Result,
    ordered: bool = False,
    picked: Collection[int] = (),
    rounded: Collection[int] = (),
) -> str | None:
    """Describes the first difference between two results, if there is one.

    `picked` lists the columns that show one of their input values (keys, min and max): these must
    be equal, in any spelling. Other floats may differ by rounding, and those in `rounded` by MARGIN
    too. All else must be the same text. Unordered results must have their keys before any float
    sum.
    """
    if want.types != got.types:
        return f"column types {got.types}, expected {want.types}"
    tolerances = [0 if n in picked else TOLERANCE.get(t, 0) for n, t in enumerate(want.types)]

    def comparable(rows: list[Row]) -> list[Row]:
        if picked:
            rows = [
                tuple(
                    usual_spelling(text, want.types[n]) if n in picked else text
                    for n, text in enumerate(row)
                )
                for row in rows
            ]
        return rows if ordered else sorted(rows, key=repr)

    def close(a: str | None, b: str | None, column: int) -> bool:
        if a is None or b is None or not tolerances[column]:
            return a == b
        margin = MARGIN if column in rounded else 0
        return a == b or math.isclose(
            float(a), float(b), rel_tol=tolerances[column], abs_tol=margin
        )

    counts = f"{len(got.rows)} rows, expected {len(want.rows)}"
    for n, (a, b) in enumerate(zip(comparable(want.rows), comparable(got.rows), strict=False)):
        if a != b and not all(map(close, a, b, range(len(a)))):
            return f"{counts}; row {n} is\n  {str(b)[:600]}, expected\n  {str(a)[:600]}"
    return counts if len(want.rows) != len(got.rows) else None
