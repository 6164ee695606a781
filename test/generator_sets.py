"""Generated SELECT DISTINCT, grouping sets, and groupings inside other queries."""

import dataclasses
import re
from collections.abc import Sequence

from test.generator import Generator, Query, Rounded


class Sets(Generator):
    has_sets = False
    grouped: Sequence[str] = ()

    # Only GROUPING() of all the keys tells a NULL key from one that a set leaves out.
    is_labelled = True

    def different_keys(self, count: int) -> list[str]:
        """No two read the same columns, so the planner cannot find them equal."""
        keys: dict[frozenset[str], str] = {}
        while len(keys) < count:
            key = self.key()
            keys[frozenset(re.findall(r"\w+", key)) & self.column_names] = key
        return list(keys.values())

    def keys(self) -> list[str]:
        if self.has_sets:
            return self.different_keys(self.random.choice([1, 2, 2, 2, 3, 3, 4]))
        return super().keys()

    def beside_keys(self, keys: list[str]) -> list[str]:
        if not self.has_sets:
            return [*super().beside_keys(keys), *self.random.sample(["7", "'total'::text"], 1)]
        self.grouped = keys
        if not self.is_labelled:
            return []
        outputs = [f"GROUPING({', '.join(self.random.sample(keys, len(keys)))})"]
        return outputs + [f"GROUPING({self.pick(*keys)}) * 10 + 1"] * self.chance(0.3)

    def listed_sets(self, keys: list[str]) -> str:
        """Different subsets, which between them have every key."""
        subsets = range(2 ** len(keys))
        masks = self.random.sample(subsets, self.random.randint(2, min(len(subsets), 4)))
        for n in range(len(keys)):
            if not any(mask >> n & 1 for mask in masks):
                masks[0] |= 1 << n
        sets = (", ".join(key for n, key in enumerate(keys) if mask >> n & 1) for mask in masks)
        return f"GROUPING SETS ({', '.join(f'({keys})' for keys in sets)})"

    def sets(self, keys: list[str]) -> str:
        if self.chance(0.35):
            return self.listed_sets(keys)
        if len(keys) > 1 and self.chance(0.2):
            keys = [*keys[2:], f"({keys[0]}, {keys[1]})"]
        return f"{self.pick('ROLLUP', 'CUBE')} ({', '.join(keys)})"

    def grouping(self, keys: list[str]) -> str:
        if not self.has_sets:
            return super().grouping(keys)
        if len(keys) > 1 and self.chance(0.3):
            return f"{self.pick(keys[0], self.sets(keys[:1]))}, {self.sets(keys[1:])}"
        return self.sets(keys)

    def aggregate(self) -> str:
        if self.chance(0.1):
            return self.pick(
                "sum(price) / nullif(count(small4), 0)",
                "coalesce(max(small4) - min(small2), -1)",
                "CASE WHEN count(*) > 3 THEN 'many' ELSE count(flag)::text END",
            )
        call = super().aggregate()
        return self.aggregate() if isinstance(call, Rounded) and not self.is_labelled else call

    def having(self) -> str:
        if not self.has_sets or self.chance(0.5):
            return super().having()
        key = self.pick(*self.grouped)
        test = f"GROUPING({key}) = {self.pick('0', '1')}"
        if key in self.column_names:
            test = self.pick(test, f"{key} IS NULL", f"{key} IS NOT NULL")
        return self.pick(test, f"({test} OR {super().having()})")

    def can_order(self, rows: str) -> bool:
        # Before version 18, PostgreSQL does not sort by a key that a condition equates to
        # something, although some sets make it NULL.
        return not self.has_sets or (self.is_labelled and rows == "FROM t")

    def select_distinct(self) -> Query:
        keys = [self.key() for _ in range(self.random.choice([1, 1, 2, 2, 3, 6]))]
        sql = f"SELECT DISTINCT {', '.join(keys)} {self.rows()}"
        if self.chance(0.15):
            return Query(f"SELECT count(*) FROM ({sql}) different", False, set(), set(), False)
        every_key = range(len(keys))
        if ordered := self.chance(0.4):
            sql += self.ordering(self.random.sample(every_key, len(keys))) + self.limit()
        return Query(sql, ordered, set(every_key), set(), False)

    def query(self) -> Query:
        self.has_sets = self.chance(0.6)
        self.is_labelled = not self.has_sets or self.chance(0.7)
        query = (
            self.select_distinct() if not self.has_sets and self.chance(0.7) else super().query()
        )
        if self.chance(0.85):
            return query
        sql = self.pick(
            f"SELECT * FROM ({query.sql}) inner_query",
            f"WITH named AS ({query.sql}) TABLE named",
            f"WITH named AS MATERIALIZED ({query.sql}) TABLE named",
        )
        return dataclasses.replace(query, sql=sql, ordered=False)
