"""Generated aggregates other than the plain count, sum, avg, min and max.

Float statistics take small multiples of 1/64. PostgreSQL's sum of squared deviations is then zero
exactly when the true one is, so the results that depend on that are NULL in the same groups.
"""

from test.generator import COLUMNS, COMPARABLE, SUMMABLE, Generator, Picked, Rounded, one_of

FORMULAS = {
    "span": ("interval", "(# % 7 - 2) * interval '1 mon' + (# % 90 - 30) * interval '1 day' "
             "+ (# % 9001 - 3000) * interval '1.000007 min'"),
    "cash": ("money", "((# % 2000001 - 500000) * 0.01)::money"),
    "mask": ("int8", "~(1::int8 << (# % 64)::int)"),
    "odd_double": one_of("float8", "NaN|Infinity|-Infinity|-0|0|0|1|1|1|2.5|2.5|-7"),
    "odd_numeric": one_of("numeric", "NaN|Infinity|-Infinity|0|0.0|1|1.00|1|2.5|2.50|-7|1000"),
}  # fmt: skip

INTEGERS = ["few", "hot", "many", "sparse", "small2", "small4", "small8", "edge2", "edge4"]
TEXTS = ["label", "word", "edge_text", "edge_varchar", "edge_char", "edge_bpchar", "mood"]
SORTABLE = [*COMPARABLE, *TEXTS]
SMALL = ["few", "flag::int4", "small2", "small4", "small8", "quarters", "eighths", "ragged"]
SPREADS = ["variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"]
REGRESSIONS = [
    *("corr", "covar_pop", "covar_samp", "regr_count", "regr_avgx", "regr_avgy", "regr_slope"),
    *("regr_intercept", "regr_r2", "regr_sxx", "regr_sxy", "regr_syy"),
]
FRACTIONS = ["0", "1", "0.5", "0.5", "0.25", "0.1", "0.99", "0.3333333333333333", "1e-9"]


class Aggregates(Generator):
    def formulas(self) -> dict[str, tuple[str, str]]:
        return super().formulas() | FORMULAS

    def sometimes_distinct(self) -> str:
        return "DISTINCT " * self.chance(0.15)

    def distinct(self) -> str:
        name = self.pick("count", "count", "count", "sum", "avg", "min", "max")
        if name == "count":
            return f"count(DISTINCT {self.key() if self.chance(0.3) else self.pick(*COLUMNS)})"
        if name == "avg":
            argument = self.pick(*INTEGERS, "eighths", "price", "big", self.number("int", 1))
            return f"avg(DISTINCT {argument})"
        # The scale of a sum depends on which of 1.0 and 1.00 was kept.
        argument = self.any_number() if self.chance(0.3) else self.pick(*SUMMABLE)
        return Picked(f"{name}(DISTINCT {argument})")

    def spread(self) -> str:
        name = self.pick(*SPREADS)
        if self.chance(0.35):
            argument = self.pick("quarters", "eighths", "odd_double", self.number("float", 1))
            return Rounded(f"{name}({self.sometimes_distinct()}{argument})")
        if self.chance(0.3):
            return f"{name}({self.pick('ragged', 'odd_numeric', self.number('numeric', 1))})"
        argument = self.pick(*INTEGERS, "price", self.number("int", 1))
        return f"{name}({self.sometimes_distinct()}{argument})"

    def regression(self) -> str:
        x = self.pick(*SMALL, "odd_double")
        y = self.pick(*SMALL, f"3 - 2 * {x}", f"{x} + quarters")
        return Rounded(f"{self.pick(*REGRESSIONS)}({y}, {x})")

    def logic(self) -> str:
        if self.chance(0.5):
            name = self.pick("bool_and", "bool_or", "every")
            argument = self.pick("flag", self.condition(1))
        else:
            name = self.pick("bit_and", "bit_or", "bit_xor")
            argument = self.pick(*INTEGERS, "edge8", "mask", "~mask", self.number("int", 1))
        return f"{name}({self.sometimes_distinct()}{argument})"

    def fractions(self) -> str:
        if self.chance(0.65):
            return self.pick(*FRACTIONS)
        fractions = self.random.choices([*FRACTIONS, "NULL"], k=self.random.randint(0, 4))
        fractions.insert(self.random.randint(0, len(fractions)), self.pick(*FRACTIONS))
        return f"ARRAY[{', '.join(fractions)}]::float8[]"

    def ranked(self) -> str:
        number = self.pick(*SUMMABLE, "edge_real", "edge_double", "odd_double", self.any_number())
        value = self.any_number() if self.chance(0.15) else self.pick(*SORTABLE)
        order = self.pick("", "", " DESC", " DESC NULLS LAST", " NULLS FIRST")
        return Picked(
            self.pick(
                f"percentile_cont({self.fractions()}) WITHIN GROUP (ORDER BY {number}{order})",
                f"percentile_disc({self.fractions()}) WITHIN GROUP (ORDER BY {value}{order})",
                f"mode() WITHIN GROUP (ORDER BY {value}{order})",
                f"gpu_median({self.sometimes_distinct()}{number})",
                f"gpu_top_k({value}, {self.pick('1', '2', '2', '3', '7', '20')})",
            )
        )

    def text_extreme(self) -> str:
        argument = self.pick(*TEXTS, 'word COLLATE "C"', 'edge_text COLLATE "und-x-icu"')
        prefix = "gpu_" * (argument != "mood" and self.chance(0.1))
        return Picked(f"{prefix}{self.pick('min', 'max')}({argument})")

    def total(self) -> str:
        return "gpu_" * self.chance(0.1) + self.pick("sum(span)", "avg(span)", "sum(cash)")

    def aggregate(self) -> str:
        if self.chance(0.2):
            return super().aggregate()
        kinds = [self.distinct, self.ranked] * 2
        kinds += [self.spread, self.regression, self.logic, self.text_extreme, self.total]
        return self.filtered(self.random.choice(kinds)())

    def having(self) -> str:
        if self.chance(0.5):
            return super().having()
        return self.pick(
            "count(DISTINCT small2) > 2",
            "var_pop(small4) >= 100",
            "bool_or(flag)",
            "bit_or(few) & 2 = 0",
            "gpu_median(eighths) < 1",
            "mode() WITHIN GROUP (ORDER BY few) <> 1",
            "max(word) > 'bell'",
            "sum(span) > interval '1 mon'",
        )
