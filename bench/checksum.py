"""A digest of a query's result that PostgreSQL and DuckDB can each compute, in any row order.

Each row gets a weight from its keys, and each other column is summed times that weight, so a
value that is wrong, or in the wrong group, changes a sum.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

from bench import h2o
from test.harness.answers import FLOAT8
from test.harness.session import Session

Digest = list[Decimal | float | None]

MULTIPLIERS = [7919, 104729, 1299709, 15485863, 32452843, 49979687]


@dataclass(frozen=True)
class Checksum:
    sql: str

    @staticmethod
    def of(session: Session, query: str) -> "Checksum":
        shape = session.query(f"SELECT * FROM ({query}) q LIMIT 0")
        keys, values = [], []
        for n, name in enumerate(shape.names):
            if shape.types[n] == FLOAT8:
                # An undefined correlation is NaN in DuckDB and NULL in PostgreSQL.
                values.append(f"nullif(c{n}, 'NaN')")
            elif name not in h2o.COLUMNS:
                values.append(f"c{n}")
            elif h2o.COLUMNS[name] == "text":
                keys.append(f"CAST(substr(CAST(c{n} AS text), 3) AS bigint)")
            else:
                keys.append(f"CAST(c{n} AS bigint)")
        weight = " + ".join(f"{key} * {m}" for key, m in zip(keys, MULTIPLIERS, strict=False))
        # Grouping by every key gives about a group a row, of which a sixty-fourth is summed.
        # OFFSET keeps that filter above the grouping. bit_xor keeps this level in PostgreSQL.
        sample = f"WHERE {keys[-1]} % 64 = 1" if len(keys) == len(MULTIPLIERS) else ""
        columns = ", ".join(f"c{n}" for n in range(len(shape.names)))
        sums = "".join(f", sum(weight * {value})" for value in values)
        return Checksum(
            f"SELECT count(*), bit_xor(weight), sum(weight){sums} FROM ("
            f"SELECT 1 + ({weight}) % 1000003 AS weight, * "
            f"FROM (SELECT * FROM ({query}) q ({columns}) OFFSET 0) q {sample} OFFSET 0) weighted"
        )

    def in_postgres(self, session: Session) -> Digest:
        result = session.query(self.sql)
        return [
            None if text is None else float(text) if kind == FLOAT8 else Decimal(text)
            for text, kind in zip(result.rows[0], result.types, strict=True)
        ]


def agree(first: Digest, second: Digest) -> bool:
    """Exact, except where either engine's result is a float."""

    def same(a: Decimal | float | None, b: Decimal | float | None) -> bool:
        if a is None or b is None or not (isinstance(a, float) or isinstance(b, float)):
            return a == b
        return math.isclose(a, b, rel_tol=1e-10)

    return len(first) == len(second) and all(map(same, first, second))
