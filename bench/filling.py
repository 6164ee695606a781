"""Loads large tables quickly, with the server module in bench/fill.

A table is filled and indexed while it is unlogged, and its catalog rows are then marked as logged,
which residency needs. It would not survive a crash, so this suits only a throwaway cluster.
"""

import functools
import os
import shlex
from pathlib import Path

from bench.loading import literal, split
from test.harness.cluster import Cluster
from test.harness.install import CORES, check, pg_config, run
from test.harness.session import Session

SOURCES = Path(__file__).parent / "fill"
FUNCTIONS = {
    "fill_from_csv": "regclass, text",
    "fill_spare_pages": "regclass",
    **{
        f"fill_{rows}": "regclass, bigint, bigint, bigint"
        for rows in ("views", "facts", "wide", "documents")
    },
}

# PostgreSQL's own least size for a parallel scan.
PARALLEL_BYTES = 8 * 2**20
LEAST_ROWS_FOR_A_PROCESS = 100_000


@functools.cache
def library(cluster: Cluster) -> Path:
    file = cluster.home / "fill.so"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    options = ["-O2", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-D_GNU_SOURCE"]
    options += [f"-isystem{pg_config(name)}" for name in ("includedir-server", "includedir")]
    check(run([*compiler, *options, *SOURCES.glob("*.c"), "-lm", "-o", file]))
    return file


def create(cluster: Cluster, database: str, schema: str) -> None:
    with cluster.connect(database) as session:
        session.run("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        for name, arguments in FUNCTIONS.items():
            definition = f"{name}({arguments}) RETURNS void STRICT LANGUAGE c"
            session.run(f"CREATE OR REPLACE FUNCTION {definition} AS {literal(library(cluster))}")
        session.run(schema.replace("CREATE TABLE", "CREATE UNLOGGED TABLE"))


def generating(function: str, table: str, rows: int) -> list[str]:
    """Statements that fill a table between them."""
    parts = split(rows, min(4 * CORES, 1 + rows // LEAST_ROWS_FOR_A_PROCESS))
    return [f"SELECT {function}('{table}', {p.start}, {p.stop}, {rows})" for p in parts]


def finish(session: Session, table: str) -> None:
    """Leaves a filled table logged, vacuumed, analyzed, and in shared buffers with its indexes."""
    oid = f"'{table}'::regclass"
    heaps = f"SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE oid = {oid}"
    session.run(
        f"SELECT fill_spare_pages({oid})",
        f"UPDATE pg_class SET relpersistence = 'p' WHERE oid IN ({heaps}) "
        f"OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid IN ({heaps}))",
        f"VACUUM ANALYZE {table}",
        f"SELECT pg_prewarm(indexrelid) FROM pg_index WHERE indrelid = {oid}",
    )
    if int(session.value(f"SELECT pg_relation_size({oid})")) >= PARALLEL_BYTES:
        session.run(f"ALTER TABLE {table} SET (parallel_workers = {CORES - 1})")
