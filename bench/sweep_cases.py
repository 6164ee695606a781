"""The sweep's tables and queries, for one size at a time."""

import itertools
import re
from dataclasses import dataclass

from bench import filling
from bench.loading import WORKLOADS, literal, read_queries, run_in_parallel
from bench.suite import Suite, Table
from test.harness.cluster import Cluster

GROUPINGS = read_queries("sweep-queries.sql")

# Above this size there are no indexes and no wide rows, and only the covering cases run.
MOST_ROWS_FOR_ALL_CASES = 10_000_000
COVERING = [
    "key_int4", "key_int8", "key_text", "order_sorted_runs", "order_zipf", "agg_plain",
    "agg_distinct", "agg_variance", "gpu_median", "function_date_trunc", "join_snowflake",
    "result_customers_all",
]  # fmt: skip
WITH_CLIENTS = ["key_text", "join_small", "search_jaccard_short_k10"]

# For `documents` and `parts`.
MOST_SIDE_ROWS = 1_000_000
PARTITIONS = 35

DOCUMENT_INDEXES = {
    "trigrams": "title gpuagg_trgm_ops",
    "edits": "title gpuagg_edit_ops",
    "sequences": "title gpuagg_text_sequence_ops",
    "tags": "tags",
}
DISTANCES = {
    "jaccard": "title <~> {text}",
    "shared": "title <#> {text}",
    "cosine": "title <=> {text}",
    "containment": "title <~>> {text}",
    "trgm": "title <-> {text}",
    "word": "title <->> {text}",
    "strict_word": "title <->>> {text}",
    "edits": "title <!> {text}",
    "subsequence": "title <|> {text}",
    "array": "tags <~> {array}",
}
CONDITIONS = {
    "similar": "title % {text}",
    "word_similar": "title %> {text}",
    "like": "title LIKE {pattern}",
    "contains": "tags @> {array}",
}


def searches() -> dict[str, str]:
    """Each operator with a short and a long probe, which take the values of k in turn."""
    queries, ks = {}, itertools.cycle([10, 1000, 1, 100, 1000])
    for name, operation in (DISTANCES | CONDITIONS).items():
        for length in ("short", "long"):
            probed = re.sub(r"{(\w+)}", rf"{{{length}_\1}}", operation)
            if name in DISTANCES:
                k = next(ks)
                sql = f"SELECT {probed} FROM documents ORDER BY 1 LIMIT {k}"
                queries[f"search_{name}_{length}_k{k}"] = sql
            else:
                queries[f"search_{name}_{length}"] = f"SELECT title FROM documents WHERE {probed}"
    return queries


QUERIES = GROUPINGS | searches()


@dataclass(frozen=True)
class Case:
    name: str
    sql: str
    rows: int

    @property
    def is_search(self) -> bool:
        return self.name.startswith("search")


def data_bytes(rows: int) -> int:
    return rows * (140 if rows > MOST_ROWS_FOR_ALL_CASES else 1000)


def tables(rows: int) -> list[Table]:
    def numbered(name: str, count: int, columns: str) -> Table:
        fill = f"INSERT INTO {name} SELECT n, {columns} FROM generate_series(0, {count - 1}) n"
        return Table(name, [fill], [f"CREATE UNIQUE INDEX ON {name} ({name[:-1]})"])

    facts = filling.generating("fill_facts", "facts", rows)
    dimensions = [
        numbered("customers", rows // 20, "abs(hashint4(n) % 40), 'segment ' || n % 7"),
        numbered("regions", 40, "'country ' || n % 9"),
        numbered("shops", 700, "n % 11"),
    ]
    if rows > MOST_ROWS_FOR_ALL_CASES:
        return [Table("facts", facts), *dimensions]
    documents = filling.generating("fill_documents", "documents", min(rows, MOST_SIDE_ROWS))
    return [
        Table("facts", facts, [f"CREATE INDEX ON facts ({key})" for key in ("id", "customer")]),
        Table("wide", filling.generating("fill_wide", "wide", rows)),
        Table("documents", documents),
        *dimensions,
    ]


def partitioning(rows: int) -> str:
    width, first_rows = 700 // PARTITIONS, f"id < {rows} AND shop IS NOT NULL"
    return ";".join(
        ["CREATE TABLE parts (shop int, channel smallint, units int) PARTITION BY RANGE (shop)"]
        + [
            f"CREATE TABLE part{n} PARTITION OF parts "
            f"FOR VALUES FROM ({n * width}) TO ({(n + 1) * width})"
            for n in range(PARTITIONS)
        ]
        + [f"INSERT INTO parts SELECT shop, channel, units FROM facts WHERE {first_rows}"]
    )


def probes(cluster: Cluster, database: str) -> dict[str, str]:
    """From the shortest and the longest of the first titles and tags, with a letter changed."""
    found = {}
    with cluster.connect(database) as session:
        for length, order in (("short", ""), ("long", "DESC NULLS LAST")):
            first = "FROM (TABLE documents LIMIT 100) few ORDER BY"
            title = session.value(f"SELECT title {first} length(title) {order}, 1 LIMIT 1")
            tags = session.value(f"SELECT tags {first} cardinality(tags) {order}, 1 LIMIT 1")
            found[f"{length}_text"] = literal(f"{title[:-2]}y{title[-1]}")
            found[f"{length}_pattern"] = literal(f"%{title[1:]}%")
            found[f"{length}_array"] = f"{literal(tags)}::int[]"
    return found


def load(cluster: Cluster, database: str, rows: int) -> list[Case]:
    """Makes a database, and returns the cases for it."""
    with cluster.connect() as session:
        session.run(f"CREATE DATABASE {database}")
    schema = (WORKLOADS / "sweep-tables.sql").read_text()
    Suite("sweep", schema, tables(rows), {}).load(cluster, database)
    # While others were being filled, their rows were too new to be marked visible.
    run_in_parallel(cluster, ["VACUUM customers, regions, shops"], database)
    if rows > MOST_ROWS_FOR_ALL_CASES:
        return [Case(name, QUERIES[name], rows) for name in COVERING]
    side_rows = min(rows, MOST_SIDE_ROWS)
    indexes = [
        f"CREATE INDEX {name} ON documents USING gpuagg ({column})"
        for name, column in DOCUMENT_INDEXES.items()
    ]
    run_in_parallel(cluster, ["CREATE EXTENSION gpuagg_trgm CASCADE"], database)
    run_in_parallel(cluster, [*indexes, partitioning(side_rows)], database)
    run_in_parallel(cluster, ["VACUUM ANALYZE parts"], database)
    values = probes(cluster, database)
    return [
        Case(
            name,
            sql.format(rows=rows, **values),
            side_rows if name.startswith(("search", "partitions")) else rows,
        )
        for name, sql in QUERIES.items()
    ]
