"""Generated queries of a partitioned table t, with conditions that prune it."""

import dataclasses

from test.generator import Generator, Query

# A column to partition by: the method, each partition's bounds, and values to compare it with.
SCHEMES = {
    "few": ("LIST", ["IN (0, 3)", "IN (1, NULL)", "IN (77)", "IN (2)"], ["0", "1", "2", "4", "77"]),
    "day": (
        "RANGE",
        [
            "FROM (MINVALUE) TO ('1999-12-20')",
            "FROM ('2000-01-01') TO ('2000-02-01')",
            "FROM ('2000-02-01') TO ('2000-02-15')",
        ],
        ["date '1999-12-19'", "date '1999-12-25'", "date '2000-01-01'", "date '2000-02-01'"],
    ),
    "mood": (
        "LIST",
        ["IN ('calm')", "IN ('sad')"],
        ["'calm'::mood", "'sad'::mood", "'glad'::mood"],
    ),
    "edge_varchar": (
        "HASH",
        [f"WITH (MODULUS 3, REMAINDER {n})" for n in range(3)],
        ["'ab'::text", "'Z'::text", "''::text"],
    ),
}

# Only the first is known to the planner.
FORMS_OF_VALUE = ["constant", "stable", "subquery", "parameter", "outer row"]


class Partitions(Generator):
    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.columns = self.random.sample(list(SCHEMES), 3)
        self.leaves = 0
        # Of the query being made: how it gives the value that prunes, if it has one
        self.form: str | None = None
        self.column = self.columns[0]

    def definitions(self) -> str:
        """The columns in a random order, among which is one to drop."""
        columns = [f"{name} {kind}" for name, (kind, _) in self.formulas().items()] + ["gone text"]
        return ", ".join(self.random.sample(columns, len(columns)))

    def partitioned(self, table: str, columns: list[str]) -> list[str]:
        """Makes a table that is partitioned by the first column, and in part by the others."""
        drop = f"ALTER TABLE {table} DROP gone"
        if not columns:
            self.leaves += 1
            return [f"CREATE TABLE {table} ({self.definitions()})", drop]
        method, bounds, _ = SCHEMES[columns[0]]
        bounds = [f"FOR VALUES {bound}" for bound in bounds] + ["DEFAULT"] * (method != "HASH")
        statements = [
            f"CREATE TABLE {table} ({self.definitions()}) PARTITION BY {method} ({columns[0]})",
            drop,
        ]
        divided = self.random.randrange(len(bounds))
        for n, bound in enumerate(bounds):
            statements += self.partitioned(f"{table}_{n}", columns[1:] if n == divided else [])
            statements.append(f"ALTER TABLE {table} ATTACH PARTITION {table}_{n} {bound}")
        return statements

    def schema(self, rows: int) -> list[str]:
        names = ", ".join(self.formulas())
        return [
            *super().schema(rows),
            "ALTER TABLE t RENAME TO whole",
            *self.partitioned("t", self.columns),
            f"INSERT INTO t ({names}) SELECT {names} FROM whole",
            "VACUUM ANALYZE t",
            """CREATE FUNCTION stable(value anyelement) RETURNS anyelement STABLE PARALLEL SAFE
            LANGUAGE plpgsql AS 'BEGIN RETURN value; END'""",
        ]

    def changes(self, rows: int) -> list[str]:
        """Also moves rows between partitions."""
        moves = "few = few + 1, day = day + 30, mood = 'calm'"
        return [*super().changes(rows), f"UPDATE t SET {moves} WHERE ascending = {rows // 24}"]

    def settings(self) -> dict[str, str]:
        return super().settings() | {
            "plan_cache_mode": "force_generic_plan",
            "enable_partitionwise_aggregate": self.pick("off", "off", "off", "on"),
        }

    def value(self) -> str:
        return self.pick(*SCHEMES[self.column][2])

    def conditions(self) -> list[str]:
        if not self.form:
            return super().conditions()
        value = {
            "constant": self.value(),
            "stable": f"stable({self.value()})",
            "subquery": f"(SELECT {self.value()})",
            "parameter": "$1",
            "outer row": "wanted",
        }[self.form]
        tests = [f"= {value}", f"= {value}", f"IN ({value}, {self.value()})"]
        if SCHEMES[self.column][0] != "HASH":
            tests += [f"< {value}", f">= {value}"]
        test = f"{self.column} {self.pick(*tests)}"
        return [*super().conditions(), self.pick(test, test, f"({test} OR {self.column} IS NULL)")]

    def query(self) -> Query:
        self.form = self.pick("constant", *FORMS_OF_VALUE) if self.chance(0.7) else None
        self.column = self.pick(self.columns[0], *self.columns)
        query = super().query()
        if self.form == "parameter":
            kind = self.formulas()[self.column][0]
            before = f"DEALLOCATE ALL; PREPARE pruned ({kind}) AS {query.sql}"
            return dataclasses.replace(query, before=before, sql=f"EXECUTE pruned ({self.value()})")
        if self.form == "outer row":
            values = ", ".join(
                f"({value})" for value in self.random.sample(SCHEMES[self.column][2], 3)
            )
            return dataclasses.replace(
                query,
                sql=f"SELECT * FROM (VALUES {values}) v (wanted), LATERAL ({query.sql}) q",
                ordered=False,
                picked={n + 1 for n in query.picked},
                rounded={n + 1 for n in query.rounded},
            )
        return query
