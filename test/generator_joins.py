"""Generated joins of table t to a snowflake of small tables. No two tables share a column name."""

from dataclasses import dataclass

from test.generator import COMPARISONS, EDGES, Generator, Query, one_of


@dataclass(frozen=True)
class Table:
    rows: int
    columns: dict[str, tuple[str, str]]
    links: dict[str, list[str]]  # the equalities that can join it to each other table
    operands: dict[str, str]  # a column for each kind of arithmetic
    filters: list[str]

    @property
    def primary_key(self) -> str | None:
        return next((name for name, (kind, _) in self.columns.items() if "KEY" in kind), None)


RIM = ["edge8", "edge_numeric", "edge_date", "edge_text", "edge_bpchar", "edge_uuid", "mood"]

# Each table comes after those that it links to.
TABLES = {
    "parts": Table(
        130,
        {
            "part_no": ("int8", "# % 121 - 60"),
            "part_label": ("varchar(30)", "'k' || # % 150"),
            "part_size": ("numeric(6,3)", "(# % 81 - 40) * 0.25"),
            "part_day": ("date", "date '1999-11-20' + (# % 90)::int"),
            "part_colour": ("int4", "# % 7"),
            "part_maker": ("text", "'m' || # % 25"),
            "part_cost": ("numeric(7,2)", "# % 50001 * 0.01"),
        },
        {
            "t": [
                *("small4 = part_no", "part_no = small2", "many = part_no + 60"),
                *("label = part_label", "ragged = part_size", "small2 = part_size"),
                *("day = part_day", "moment::date = part_day"),
            ]
        },
        {"int": "part_colour", "numeric": "part_cost"},
        ["part_cost > 200", "part_label LIKE 'k1%'", "part_day < '2000-01-01'", "part_no > 99"],
    ),
    "colours": Table(
        5,
        {
            "colour_id": ("int2 PRIMARY KEY", "row_no"),
            "colour_name": one_of('text COLLATE "und-x-icu"', "red|Red|écru|blue"),
            "colour_shade": ("float8", "# % 17 / 8.0"),
        },
        {"t": ["few = colour_id", "small8 = colour_id"], "parts": ["part_colour = colour_id"]},
        {"float": "colour_shade"},
        ["colour_name <> 'red'", "colour_id IN (1, 3, 4)", "colour_shade < 1"],
    ),
    "makers": Table(
        20,
        {
            "maker_code": ("text PRIMARY KEY", "'m' || row_no"),
            "maker_region": ("int2", "# % 8"),
            "maker_rank": ("int4", "# % 5"),
            "maker_since": ("date", "date '1990-01-01' + (# % 4000)::int"),
        },
        {"parts": ["part_maker = maker_code"], "t": ["'m' || small2 = maker_code"]},
        {"int": "maker_rank"},
        ["maker_rank > 1", "maker_since >= '1995-01-01'"],
    ),
    "regions": Table(
        9,
        {
            "region_id": ("int8", "# % 7"),
            "region_name": one_of("char(6)", "north|south|east|"),
            "region_tax": ("numeric", "round(# % 9 * 0.5, (# % 3)::int)"),
        },
        {"makers": ["maker_region = region_id"]},
        {"numeric": "region_tax"},
        ["region_name = 'north'", "region_tax <> 1"],
    ),
    "stock": Table(
        300,
        {
            "stock_bin": ("int2", "# % 6"),
            "stock_no": ("int4", "# % 101 - 50"),
            "stock_day": ("date", "date '1999-12-01' + (# % 90)::int"),
            "stock_word": one_of("text", "|a|ab|abc|Z"),
            "stock_count": ("int4", "# % 100"),
        },
        {
            "t": [
                "few = stock_bin AND small8 = stock_no",
                "day = stock_day AND edge_varchar = stock_word",
                "stock_no = ragged AND stock_bin = few",
            ],
            "parts": ["part_no = stock_no AND few = stock_bin"],
        },
        {"int": "stock_count"},
        ["stock_count < 50", "stock_word > 'a'"],
    ),
    "rim": Table(
        9,
        {f"rim_{name}": one_of(*EDGES[name]) for name in RIM},
        {
            "t": [
                *(f"{name} = rim_{name}" for name in RIM),
                "edge4 = rim_edge8",
                "sparse = rim_edge8",
            ]
        },
        {},
        ["rim_mood <> 'sad'", "rim_edge8 < 1"],
    ),
}


class Joins(Generator):
    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        # Of the query being made: its FROM clause, the tables that has, and its semi and anti joins
        self.joined = "t"
        self.visible: list[str] = []
        self.tests: list[str] = []

    def schema(self, rows: int) -> list[str]:
        statements = super().schema(rows)
        for name, table in TABLES.items():
            statements += self.make_table(name, table.rows, table.columns, [0, 0, 10, 25])
            statements.append(f"VACUUM ANALYZE {name}")
        return statements

    def changes(self, rows: int) -> list[str]:
        return [
            *super().changes(rows),
            "UPDATE parts SET part_no = -part_no, part_label = 'k0' WHERE part_colour = 1",
            "DELETE FROM makers WHERE maker_rank = 0",
        ]

    def link(self, name: str, others: list[str]) -> str | None:
        links = [link for other in others for link in TABLES[name].links.get(other, [])]
        return self.pick(*links) if links else None

    def restriction(self, name: str) -> str:
        """What may follow a join's equalities: nothing, or a test of either side or of both."""
        table = TABLES[name]
        if self.chance(0.6):
            return ""
        tests = [*table.filters, *table.filters, "flag"]
        tests += [f"{column} {self.pick(*COMPARISONS)} few" for column in table.operands.values()]
        return f" AND {self.pick(*tests)}"

    def existence(self, name: str, link: str) -> str:
        sides = link.split(" = ")
        if len(sides) == 2 and sides[1] in TABLES[name].columns and self.chance(0.3):
            where = self.pick("true", *TABLES[name].filters)
            return f"{sides[0]} IN (SELECT {sides[1]} FROM {name} WHERE {where})"
        rows = f"SELECT FROM {name} WHERE {link}{self.restriction(name)}"
        return f"{self.pick('', 'NOT ')}EXISTS ({rows})"

    def join(self, name: str, link: str) -> None:
        self.visible.append(name)
        inner = name
        if name == "makers" and self.chance(0.3):
            self.visible.append("regions")
            kind = self.pick("JOIN", "LEFT JOIN")
            inner = f"(makers {kind} regions ON {self.link('regions', [name])})"
        kind = self.pick("JOIN", "JOIN", "LEFT JOIN")
        self.joined += f" {kind} {inner} ON {link}{self.restriction(name)}"
        if kind == "LEFT JOIN" and self.chance(0.2):
            self.tests.append(f"{self.pick(*TABLES[name].columns)} IS NULL")

    def choose_joins(self) -> None:
        self.joined, self.visible, self.tests = "t", [], []
        share = self.random.choice([0.15, 0.3, 0.6])
        while not self.visible and not self.tests:
            for name in TABLES:
                link = self.link(name, ["t", *self.visible])
                if not link or name in self.visible or not self.chance(share):
                    continue
                if self.chance(0.25):
                    self.tests.append(self.existence(name, link))
                else:
                    self.join(name, link)

    def some_table(self, probability: float) -> Table | None:
        return (
            TABLES[self.pick(*self.visible)] if self.visible and self.chance(probability) else None
        )

    def number(self, kind: str, depth: int) -> str:
        if depth == 0 and (table := self.some_table(0.5)) and kind in table.operands:
            return table.operands[kind]
        return super().number(kind, depth)

    def condition(self, depth: int) -> str:
        if table := self.some_table(0.25):
            return self.pick(*table.filters, f"{self.pick(*table.columns)} IS NOT NULL")
        return super().condition(depth)

    def key(self) -> str:
        if table := self.some_table(0.55):
            return self.pick(*table.columns)
        return super().key()

    def beside_keys(self, keys: list[str]) -> list[str]:
        fixed = [self.pick(*t.columns) for t in TABLES.values() if t.primary_key in keys]
        return super().beside_keys(keys) + fixed

    def aggregate(self) -> str:
        if table := self.some_table(0.3):
            sums = (f"sum({column})" for column in table.operands.values())
            return self.filtered(self.pick(f"count({self.pick(*table.columns)})", *sums))
        return super().aggregate()

    def source(self) -> str:
        return self.joined

    def conditions(self) -> list[str]:
        return super().conditions() + self.tests

    def query(self) -> Query:
        self.choose_joins()
        return super().query()
