"""Generated expressions of dates, times and text, and functions that only PostgreSQL can run."""

from test.generator import COMPARISONS, Generator, Picked, Query, one_of

# A moment at which each zone's clocks changed.
CHANGES = {
    "America/New_York": "2021-11-07 06:00",
    "America/Sao_Paulo": "2017-10-15 03:00",  # skips midnight
    "America/Havana": "2019-11-03 05:00",  # repeats midnight
    "America/St_Johns": "2021-03-14 05:30",
    "Europe/London": "2021-03-28 01:00",
    "Africa/Monrovia": "1972-01-07 00:44:30",  # from an offset with seconds
    "Asia/Kathmandu": "1985-12-31 18:30",
    "Asia/Kolkata": "1945-10-14 17:30",
    "Australia/Lord_Howe": "2021-04-03 15:00",  # by half an hour
    "Pacific/Apia": "2011-12-30 10:00",  # skips a day
}
ZONES = ["UTC", *CHANGES]
A_CHANGE = one_of("timestamp", "|".join(CHANGES.values()))[1]
NEAR_A_CHANGE = f"{A_CHANGE} + (# % 49 - 24) * (1 + # % 2 * 5) * interval '15 min'"

FORMULAS = {
    "instant": ("timestamptz", "to_timestamp(# % 5200000 * 1000.000003 - 2900000000)"),
    "changing": ("timestamptz", f"({NEAR_A_CHANGE} - # % 2 * interval '1 us') AT TIME ZONE 'UTC'"),
    "wall_clock": ("timestamp", NEAR_A_CHANGE),
    "month_end": ("date", "(date '1896-01-01' + # % 1700 * interval '1 mon')::date - (# % 4)::int"),
    "delay": ("interval", "make_interval(0, (# % 5 - 2)::int, 0, (# % 5 - 2)::int, (# % 30)::int)"),
    "phrase": (
        "text",
        one_of("text", r"|Red |red_|ÉTÉ |50% |a\b ")[1] + " || "
        + one_of("text", "|fox|Fox 12|straße|日本語|http://www.example.org/a/b")[1],
    ),
    "doc": (
        "jsonb",
        "jsonb_build_object('kind', 'k' || # % 4, 'size', nullif(# % 30, 7), 'tags', "
        "jsonb_build_array(# % 3, 'x'), 'padding', repeat('p', (# % 100 / 99 * 5000)::int))",
    ),
    "is_number": ("bool", "row_no % 3 = 0"),
    "payload": ("text", "CASE WHEN row_no % 3 = 0 THEN '' ELSE 'no ' END || # % 40"),
}  # fmt: skip

FUNCTIONS = [
    """CREATE FUNCTION not_zero(n int) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
    BEGIN
        IF n = 0 THEN RAISE invalid_parameter_value; END IF;
        RETURN coalesce(n % 4, 9);
    END $$""",
    """CREATE FUNCTION no_fox(words text) RETURNS int IMMUTABLE STRICT LANGUAGE plpgsql AS $$
    BEGIN
        IF words LIKE '%fox' THEN RAISE invalid_parameter_value; END IF;
        RETURN nullif(length(words), 3);
    END $$""",
]

# Integer expressions that raise an error, each with a condition under which it does not.
GUARDED = [
    ("not_zero(small2)", "small2 <> 0"),
    ("not_zero(small2)", "small2 IS DISTINCT FROM 0"),
    ("not_zero(small4 - few)", "small4 > few"),
    ("no_fox(phrase)", "phrase NOT LIKE '%x'"),
    ("payload::int", "is_number"),
    ("payload::int", "payload ~ '^[0-9]+$'"),
    ("length(substring(phrase, 2, small2))", "small2 >= 0"),
]

ZONED = ["instant", "changing", "changing"]
UNZONED = ["wall_clock", "wall_clock", "moment"]
DATES = ["day", "month_end"]
INFINITE = ["edge_zoned", "edge_stamp"]
UNITS = ["second", "minute", "hour", "hour", "day", "day", "week", "month", "quarter", "year"]
DATE_FIELDS = [
    "year",
    "isoyear",
    "quarter",
    "month",
    "week",
    "day",
    "dow",
    "isodow",
    "doy",
    "epoch",
]
STEPS = ["1 day", "24 hours", "1 mon", "-1 year", "90 min", "-1 mon 2 days 00:00:00.5"]
TEXTS = ["phrase", "phrase", "label", "word", "edge_text", "edge_varchar", "(doc ->> 'kind')"]
PATTERNS = ["%o%", "k1%", "%x", "_e%", "", "%", r"%\%%", r"red\_%", "%本_", "z", "ab__", "%e%o_%"]
REGEXES = ["^[Rr]ed", "[0-9]{2}$", "o.*e|é", r"^k\d-*$"]


class Expressions(Generator):
    # What this query's WHERE clause makes safe, if anything, and the condition that does so.
    guarded: tuple[str, str] | None = None

    def formulas(self) -> dict[str, tuple[str, str]]:
        return super().formulas() | FORMULAS

    def schema(self, rows: int) -> list[str]:
        return super().schema(rows) + FUNCTIONS

    def settings(self) -> dict[str, str]:
        return super().settings() | {"timezone": self.pick(*ZONES)}

    def timestamp(self, depth: int, infinite: bool = True) -> str:
        """With or without a time zone."""
        if depth == 0:
            return self.pick(*ZONED, *UNZONED, *INFINITE * infinite)
        inner = self.timestamp(self.random.randrange(depth), infinite)
        stride = self.pick("15 min", "1 hour", "7 days", "1.5 sec")
        origin = self.pick("2001-01-01", "1970-01-01 00:07:30", "2030-06-01 12:00")
        return self.pick(
            f"date_trunc('{self.pick(*UNITS)}', {inner})",
            f"date_trunc('{self.pick(*UNITS)}', {inner})",
            f"date_trunc('{self.pick(*UNITS, 'decade', 'century')}', {self.pick(*DATES)})",
            f"date_trunc('{self.pick(*UNITS)}', {self.pick(*ZONED)}, '{self.pick(*ZONES)}')",
            f"date_bin('{stride}', {inner}, '{origin}')",
            f"({inner} AT TIME ZONE '{self.pick(*ZONES)}')",
            f"({inner} {self.pick('+', '-')} interval '{self.pick(*STEPS)}')",
            f"({self.pick(*DATES)} + interval '{self.pick(*STEPS)}')",
            f"({inner} + {self.pick('delay', 'small2 * make_interval(hours => 5)')})",
            f"{inner}::{self.pick('timestamp', 'timestamptz')}",
            f"{self.pick('least', 'greatest', 'coalesce')}({inner}, {self.pick(*ZONED, *UNZONED)})",
        )

    def date(self) -> str:
        return self.pick(f"{self.timestamp(self.random.randint(0, 1))}::date", "(month_end + few)")

    def duration(self) -> str:
        later, earlier = self.timestamp(1, False), self.timestamp(0, False)
        return self.pick(f"({later} - {earlier})", f"age({later}, {earlier})", "(delay * few)")

    def field(self) -> str:
        field = self.pick(*DATE_FIELDS, "hour", "hour", "minute", "second")
        date = self.pick(*DATES, "edge_date", self.date())
        return self.pick(
            f"extract({field} FROM {self.timestamp(0)})",
            f"extract({field} FROM {self.timestamp(1)})",
            f"extract({self.pick(*DATE_FIELDS)} FROM {date})",
            f"extract({self.pick('timezone', 'timezone_minute')} FROM {self.pick(*ZONED)})",
            f"extract({self.pick('epoch', 'day', 'hour')} FROM {self.duration()})",
            f"date_part('{self.pick('hour', 'dow', 'month')}', {self.timestamp(0)})",
        )

    def text(self, depth: int) -> str:
        if depth == 0:
            return self.pick(*TEXTS)
        inner, other = self.text(self.random.randrange(depth)), self.text(0)
        return self.pick(
            f"{self.pick('lower', 'lower', 'upper', 'btrim')}({inner})",
            f"substring({inner} FROM {self.random.randint(0, 4)} FOR {self.random.randint(0, 5)})",
            f"substring({inner}, few)",
            f"({inner} || {other})",
            f"coalesce({inner}, {other}, 'none')",
            f"nullif({inner}, {self.pick(other, repr(''))})",
            f"{self.pick('least', 'greatest')}({inner}, {other})",
            f"CASE WHEN {self.condition(0)} THEN {inner} ELSE {self.pick(other, repr('fox'))} END",
            f"CASE few WHEN 0 THEN 'none' WHEN 1 THEN 'one' WHEN 2 THEN {inner} END",
            rf"regexp_replace({inner}, '^.*//(?:www\.)?([^/]+)/.*$', '\1')",
            f"substring({inner} FROM '{self.pick(*REGEXES)}')",
            f"to_char({self.timestamp(0)}, 'YYYY-MM HH24')",
            # Equal values that a function can tell apart
            self.pick("ragged::text", "edge_double::text", "concat(edge_bpchar, '.')"),
        )

    def number(self, kind: str, depth: int) -> str:
        if depth == 0 or self.chance(0.6):
            return super().number(kind, depth)
        first, second = self.number(kind, depth - 1), self.number(kind, 0)
        shapes = [f"least({first}, {second})", f"greatest({first}, {second}, 1)"]
        shapes.append(f"nullif({first}, {second})")
        if kind == "int":
            risky, guard = self.random.choice(GUARDED)
            shapes += [
                f"length({self.text(depth - 1)})",
                f"width_bucket({self.pick('eighths', 'price', 'ragged')}, -7, 30, 11)",
                f"width_bucket({self.pick('eighths', 'small4')}, 40, -40, 8)",
                f"CASE WHEN {guard} THEN {risky} ELSE {first} END",
                self.pick("(doc -> 'tags' -> 0)::int", "(doc ->> 'size')::int"),
                self.pick("scale(ragged)", "octet_length(edge_bpchar)", "strpos(phrase, 'o')"),
            ]
        else:
            shapes.append(f"{self.pick('round', 'floor', 'ceil', 'trunc')}({first})")
        if kind == "numeric":
            shapes.append(f"round({first}, {self.random.randint(-2, 3)})")
        return self.pick(*shapes)

    def condition(self, depth: int) -> str:
        if self.chance(0.5):
            return super().condition(depth)
        operator, change = self.pick(*COMPARISONS), self.pick(*CHANGES.values())
        text = self.pick(self.text(depth), self.text(0), "edge_char", "edge_bpchar")
        like = self.pick("LIKE", "LIKE", "NOT LIKE", "ILIKE")
        return self.pick(
            f"{text} {like} '{self.pick(*PATTERNS)}'",
            f"{text} {like} '{self.pick(*PATTERNS)}'",
            f"{text} {self.pick('~', '~*', '!~')} '{self.pick(*REGEXES)}'",
            f"{self.text(depth)} {operator} {self.pick(self.text(0), repr('fox'))}",
            f"{self.timestamp(depth)} {operator} '{change}'",
            f"{self.timestamp(depth)} {operator} {self.pick(*ZONED, *UNZONED, *DATES)}",
            f"{self.date()} {operator} '{change[:10]}'",
            f"{self.duration()} {operator} interval '{self.pick(*STEPS)}'",
            f"{self.field()} {operator} {self.random.randint(0, 12)}",
            self.pick('doc @> \'{"kind": "k1"}\'', "doc ->> 'size' IS NULL"),
        )

    def key(self) -> str:
        if self.guarded and self.chance(0.4):
            return self.guarded[0]
        if self.chance(0.25):
            return super().key()
        return self.pick(
            *(self.timestamp(1), self.timestamp(2), self.date(), self.field()),
            *(self.text(1), self.text(2), self.any_number()),
        )

    def aggregate(self) -> str:
        if self.guarded and self.chance(0.4):
            return self.filtered(f"sum({self.guarded[0]})")
        if self.chance(0.5):
            return super().aggregate()
        if self.chance(0.2):
            risky, guard = self.random.choice(GUARDED)
            return f"sum({risky}) FILTER (WHERE {guard})"
        value = self.pick(self.timestamp(2), self.date(), self.field(), self.text(2))
        return self.filtered(
            self.pick(
                Picked(f"{self.pick('min', 'max')}({value})"),
                Picked(f"{self.pick('min', 'max')}({value})"),
                f"count({value})",
                f"{self.pick('sum', 'avg')}({self.field()})",
                f"{self.pick('sum', 'avg')}({self.duration()})",
            )
        )

    def failing(self) -> str:
        return self.random.choice(GUARDED)[0]

    def conditions(self) -> list[str]:
        if not self.guarded:
            return super().conditions()
        risky, guard = self.guarded
        # PostgreSQL tests the cheapest conditions first, and a PL/pgSQL function is the dearest.
        is_dear = risky.startswith(("not_zero", "no_fox"))
        return [guard, *super().conditions()] + [f"{risky} <> 2"] * (is_dear and self.chance(0.4))

    def query(self) -> Query:
        self.guarded = self.random.choice(GUARDED) if self.chance(0.2) else None
        return super().query()
