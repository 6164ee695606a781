"""Seeded random tables and queries, each of which has exactly one right answer.

Floats that are summed are small multiples of 1/8, so PostgreSQL's sums are exact too and can be
filtered and sorted on. Operands are small enough that no expression overflows by accident.
"""

import random
from dataclasses import dataclass

# Each `#` becomes a different pseudo-random non-negative integer in each row.
FORMULAS = {
    "few": ("int4", "# % 5"),
    "hot": ("int4", "CASE WHEN # % 50 = 0 THEN # % 5000 ELSE 7 END"),
    "many": ("int4", "# % (1 + {rows} / 2)"),
    "sparse": ("int8", "(# % (1 + {rows} / 8) - 20) << 33"),
    "ascending": ("int4", "row_no / 16"),
    "flag": ("bool", "# % 3 = 0"),
    "small2": ("int2", "# % 19 - 9"),
    "small4": ("int4", "# % 101 - 50"),
    "small8": ("int8", "# % 201 - 100"),
    "quarters": ("float4", "(# % 41 - 20) / 4.0"),
    "eighths": ("float8", "(# % 801 - 400) / 8.0"),
    "price": ("numeric(8,2)", "(# % 200001 - 100000) * 0.01"),
    "ragged": ("numeric", "round((# % 41 - 20) * 0.5, (# % 4)::int)"),
    "big": ("numeric(28,6)", "(# % 2001 - 1000) * 1234567890123456.654321"),
    "day": ("date", "date '1999-12-01' + (# % 90)::int"),
    "moment": ("timestamp", "timestamp '1999-12-31' + # % 500 * interval '7.000001 min'"),
    "label": ("text", "'k' || # % (1 + {rows} / 4) || repeat('-', (# % 2 * 20)::int)"),
    "token": ("uuid", "md5((# % 300)::text)::uuid"),
}

# Columns that hold the edges of their type, separated by `|`.
EDGES = {
    "edge2": ("int2", "-32768|32767|-1|0|1"),
    "edge4": ("int4", "-2147483648|2147483647|-1|0|1"),
    "edge8": ("int8", "-9223372036854775808|9223372036854775807|-1|0|1|4294967296"),
    "edge_real": ("float4", "NaN|-NaN|Infinity|-Infinity|0|-0|1e-45|3.4e38|-1.5"),
    "edge_double": ("float8", "NaN|-NaN|Infinity|-Infinity|0|-0|5e-324|1.7e308|-1.5"),
    "edge_numeric": ("numeric", "NaN|Infinity|-Infinity|0|0.000|1|1.00|10000|-0.0001|1e18"),
    "edge_date": ("date", "infinity|-infinity|2000-01-01|1999-12-31|4713-01-01 BC|9999-12-31"),
    "edge_stamp": ("timestamp", "infinity|-infinity|2000-01-01|1999-12-31 23:59:59.999999"),
    "edge_zoned": ("timestamptz", "infinity|-infinity|2000-01-01 01:00+01|2000-01-01 00:00+00"),
    "edge_text": ("text", f"| |a|a |A|é|日本語|12345678|123456789|{'x' * 126}|{'x' * 127}"),
    "edge_varchar": ("varchar(9)", "|ab|ab |abc|Z"),
    "edge_char": ("char(4)", "|ab|ab |abcd|é"),
    "edge_bpchar": ("bpchar", "| |z|z |z  |y"),
    "edge_uuid": ("uuid", f"{'0' * 32}|{'f' * 32}|{'0' * 31}1|1{'0' * 31}"),
    "word": ('text COLLATE "und-x-icu"', "adler|Zorn|Émile|ADLER|zorn|_ito|bell"),
    "mood": ("mood", "sad|calm|glad"),
}

COLUMNS = [*FORMULAS, *EDGES]
SUMMABLE = [
    *("few", "hot", "many", "sparse", "small2", "small4", "small8", "quarters", "eighths"),
    *("price", "ragged", "big", "edge2", "edge4", "edge8", "edge_numeric"),
]
COMPARABLE = [
    *SUMMABLE,
    *("day", "moment", "edge_real", "edge_double", "edge_date", "edge_stamp", "edge_zoned"),
]
OPERANDS = {
    "int": (["small2", "small4", "small8", "few"], ["2", "3", "(-7)", "5::int8"]),
    "float": (["eighths", "quarters::float8"], ["0.5::float8", "(-2)::float8"]),
    "numeric": (["price", "ragged"], ["0.01", "1.125", "(-3)"]),
}
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
LIMITS = ["1", "3", "10", "100", "5000"]
MAY_FAIL = [
    "small4 / small2",
    "small8 % few",
    "edge2 + small2",
    "edge4 * small4",
    "edge8 - small8",
    "-edge4",
    "edge8::int4",
    "edge4 / -1",
    "(price * 1000)::int2",
    "eighths / quarters",
    "edge_double::int8",
]


class Picked(str):
    """An output that may show any spelling of its value, such as 1.0 or 1.00."""


class Rounded(str):
    """A float output that PostgreSQL rounds at each row, so nothing may compare or sort it."""


@dataclass(frozen=True)
class Query:
    sql: str
    ordered: bool
    picked: set[int]
    rounded: set[int]
    may_fail: bool
    before: str = ""  # a statement to run first


def positions(kind: type, outputs: list[str]) -> set[int]:
    return {n for n, output in enumerate(outputs) if isinstance(output, kind)}


def one_of(kind: str, values: str) -> tuple[str, str]:
    """The formula of a column that holds these values, which are separated by `|`."""
    array = "ARRAY['" + values.replace("|", "', '") + "']"
    return kind, f"({array}::{kind.split()[0]}[])[1 + # % {values.count('|') + 1}]"


class Generator:
    """Groupings of one table. Each subclass adds a family of SQL, and they can be combined."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.column_names: set[str] = set()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def formulas(self) -> dict[str, tuple[str, str]]:
        return FORMULAS | {name: one_of(*edges) for name, edges in EDGES.items()}

    def make_table(
        self, table: str, rows: int, columns: dict[str, tuple[str, str]], null_percents: list[int]
    ) -> list[str]:
        """Statements that make a table, with its columns in a random order."""
        self.column_names.update(columns)
        definitions, values = [], []
        for name in self.random.sample(list(columns), len(columns)):
            kind, sql = columns[name]
            sql = sql.replace("{rows}", str(rows))
            if percent := 0 if "PRIMARY KEY" in kind else self.random.choice(null_percents):
                sql = f"CASE WHEN # % 100 >= {percent} THEN {sql} END"
            while "#" in sql:
                salt = self.random.getrandbits(30)
                sql = sql.replace("#", f"(hashint4extended(row_no, {salt}) >> 9 & 1073741823)", 1)
            definitions.append(f"{name} {kind}{' NOT NULL' * (not percent and self.chance(0.5))}")
            values.append(sql)
        source = f"generate_series(1, {rows}) row_no"
        return [
            f"CREATE TABLE {table} ({', '.join(definitions)}) WITH (parallel_workers = 3)",
            f"INSERT INTO {table} SELECT {', '.join(values)} FROM {source}",
        ]

    def schema(self, rows: int) -> list[str]:
        """Statements that make table t, and whatever else the queries need."""
        return [
            # The label added last sorts in the middle, so order cannot be read from the OIDs.
            "CREATE TYPE mood AS ENUM ('sad', 'glad')",
            "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'",
            *self.make_table("t", rows, self.formulas(), [0, 0, 0, 5, 5, 30, 95]),
            "VACUUM ANALYZE t",
        ]

    def changes(self, rows: int) -> list[str]:
        """Leaves dead rows, and pages outside the visibility map, among the resident ones."""
        return [
            f"UPDATE t SET small4 = -small4, label = label || '+' WHERE ascending = {rows // 32}",
            f"DELETE FROM t WHERE ascending = {rows // 64} AND flag",
            f"BEGIN; INSERT INTO t SELECT * FROM t LIMIT {rows // 20}; ROLLBACK",
        ]

    def settings(self) -> dict[str, str]:
        """For the next query."""
        return {}

    def number(self, kind: str, depth: int) -> str:
        columns, constants = OPERANDS[kind]
        if depth == 0 or self.chance(0.2):
            return self.pick(*columns)
        left = self.number(kind, depth - 1)
        right = self.pick(*constants) if self.chance(0.4) else self.number(kind, depth - 1)
        shapes = [
            f"({left} + {right})",
            f"({left} - {right})",
            f"({left} * {right})",
            f"(- {left})",
            f"abs({left})",
            f"coalesce({left}, {right})",
            f"CASE WHEN {self.condition(0)} THEN {left} ELSE {right} END",
            f"CASE few WHEN 1 THEN {left} WHEN 2 THEN {right} END",
        ]
        if kind == "int":
            shapes += [
                f"({left} {self.pick('/', '%')} nullif({right}, 0))",
                f"CASE WHEN small2 <> 0 THEN {left} / small2 ELSE {right} END",
                f"{left}::{self.pick('int4', 'int8')}",
                self.pick("eighths::int4", "ragged::int4", "flag::int4", "length(edge_varchar)"),
            ]
        else:
            shapes.append(f"{self.number('int', 0)}::{kind}")
        return self.pick(*shapes)

    def any_number(self) -> str:
        return self.number(self.pick("int", "int", "float", "numeric"), 2)

    def edge_comparison(self) -> str:
        name = self.pick(*EDGES)
        first, second = self.random.sample(EDGES[name][1].split("|"), 2)
        if self.chance(0.3):
            return f"{name} {self.pick('IN', 'NOT IN')} ('{first}', '{second}')"
        return f"{name} {self.pick(*COMPARISONS)} '{first}'"

    def condition(self, depth: int) -> str:
        if depth and self.chance(0.5):
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            test = self.pick("IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE", "IS NULL")
            return self.pick(
                f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})", f"({left}) {test}"
            )
        operator = self.pick(*COMPARISONS)
        left, right = (self.number(self.pick(*OPERANDS), depth) for _ in range(2))
        return self.pick(
            "flag",
            f"{left} {operator} {right}",
            f"{left} {operator} {self.random.randint(-9, 9)}",
            f"{left} IS DISTINCT FROM {right}",
            f"small4 {self.pick('IN', 'NOT IN')} (1, 2, -3, {self.pick('40', '40', 'NULL')})",
            f"ascending BETWEEN {self.random.randint(0, 40)} AND {self.random.randint(20, 900)}",
            f"{self.pick(*COLUMNS)} IS {self.pick('NULL', 'NOT NULL')}",
            f"day {operator} {self.pick('moment', 'edge_date')}",
            "label LIKE 'k1%'",
            self.edge_comparison(),
            self.edge_comparison(),
        )

    def key(self) -> str:
        if self.chance(0.85):
            return self.pick(*COLUMNS, "few", "hot", "many", "label")
        return self.pick(self.any_number(), f"({self.condition(0)})", "left(label, 2)")

    def aggregate(self) -> str:
        name = self.pick("count", "sum", "sum", "avg", "min", "max")
        if name == "count":
            argument = self.pick("*", self.pick(*COLUMNS))
        elif self.chance(0.4):
            argument = self.any_number()
        else:
            argument = self.pick(*(SUMMABLE if name in ("sum", "avg") else COMPARABLE))
        call = f"{'gpu_' * self.chance(0.1)}{name}({argument})"
        return self.filtered(Picked(call) if name in ("min", "max") else call)

    def filtered(self, call: str) -> str:
        """Sometimes adds FILTER. A call that is Picked or Rounded stays so."""
        if self.chance(0.25):
            return type(call)(f"{call} FILTER (WHERE {self.condition(1)})")
        return call

    def having(self) -> str:
        operator = self.pick(*COMPARISONS[1:])
        test = self.pick(
            f"count(*) {operator} {self.pick('1', '2', '10')}",
            f"{self.pick('sum', 'avg', 'min', 'max')}({self.any_number()}) {operator} 3",
            f"max(small4) - min(small2) {operator} 20",
            f"{self.aggregate()} IS NOT NULL",
        )
        return f"({test} {self.pick('AND', 'OR')} {self.having()})" if self.chance(0.25) else test

    def ordering(self, outputs: list[int]) -> str:
        items = (
            f"{n + 1}{self.pick('', ' DESC')}{self.pick('', ' NULLS FIRST', ' NULLS LAST')}"
            for n in outputs
        )
        return f" ORDER BY {', '.join(items)}"

    def keys(self) -> list[str]:
        return [self.key() for _ in range(self.random.choice([0, 1, 1, 1, 1, 2, 2, 3, 6]))]

    def beside_keys(self, keys: list[str]) -> list[str]:
        """Outputs that are neither keys nor aggregates."""
        return []

    def failing(self) -> str:
        return self.pick(*MAY_FAIL)

    def source(self) -> str:
        return "t"

    def conditions(self) -> list[str]:
        return [self.condition(2)] if self.chance(0.45) else []

    def rows(self) -> str:
        """The FROM and WHERE clauses."""
        conditions = " AND ".join(self.conditions())
        return f"FROM {self.source()}" + f" WHERE {conditions}" * bool(conditions)

    def grouping(self, keys: list[str]) -> str:
        return ", ".join(str(n + 1) for n in range(len(keys)))

    def can_order(self, rows: str) -> bool:
        """Whether sorting by the keys and the outputs beside them leaves only one order."""
        return True

    def limit(self) -> str:
        limit = self.pick(*LIMITS)
        return self.pick("", f" LIMIT {limit}", f" LIMIT {limit} OFFSET 4", " OFFSET 2")

    def query(self) -> Query:
        keys = self.keys()
        labels = [Picked(output) for output in keys + self.beside_keys(keys)]
        aggregates = [self.aggregate() for _ in range(self.random.randint(0 if keys else 1, 5))]
        may_fail = self.chance(0.06)
        if may_fail:
            aggregates.append(Picked(f"max({self.failing()})"))
        outputs = [*labels, *aggregates]
        rounded = positions(Rounded, outputs)

        rows = self.rows()
        sql = f"SELECT {', '.join(outputs)} {rows}"
        if keys:
            sql += f" GROUP BY {self.grouping(keys)}"
        if self.chance(0.25):
            sql += f" HAVING {self.having()}"

        # Under a LIMIT, whether PostgreSQL reaches a failing row depends on its plan.
        ordered = False
        if keys and not may_fail and self.can_order(rows) and self.chance(0.45):
            exact = [n for n in range(len(outputs)) if n not in rounded]
            leading = self.random.sample(exact, min(len(exact), 2))
            if self.chance(0.25):
                sql += (
                    f"{self.ordering(leading[:1])} FETCH FIRST {self.pick(*LIMITS)} ROWS WITH TIES"
                )
            else:
                ordered = True
                sql += self.ordering([*leading, *range(len(labels))]) + self.limit()
        return Query(sql, ordered, positions(Picked, outputs), rounded, may_fail)
