"""Tables and queries with small results, and how each engine loads them."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench import duck, filling
from bench.loading import literal, run_in_parallel
from bench.queries import gpuagg_session
from test.harness.cluster import Cluster
from test.harness.install import CORES


@dataclass(frozen=True)
class Table:
    name: str
    fills: list[str]  # statements that can run side by side
    indexes: list[str] = field(default_factory=list)  # the same
    constraints: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # for DuckDB: CSV with a header line


@dataclass(frozen=True)
class Suite:
    name: str
    schema: str
    tables: list[Table]  # the largest first
    queries: dict[str, str]

    def duckdb_job(self, cap_seconds: float) -> duck.Job:
        """It gets no indexes, which it would not use. A quoted empty field is not NULL."""
        options = "FORMAT csv, HEADER, AUTO_DETECT false, ALLOW_QUOTED_NULLS false"
        copies = [
            f"COPY {table.name} FROM {literal(file)} ({options})"
            for table in self.tables
            for file in table.files
        ]
        return duck.Job([self.schema, *copies], self.queries, self.queries, 500, cap_seconds)

    def load(self, cluster: Cluster, database: str = "postgres") -> None:
        """One table's indexes are built while the next is filled."""

        def fill(statement: str) -> None:
            run_in_parallel(cluster, [statement], database)

        filling.create(cluster, database, self.schema)
        with ThreadPoolExecutor(CORES) as fillers, ThreadPoolExecutor(len(self.tables)) as others:
            fills = {t.name: [fillers.submit(fill, each) for each in t.fills] for t in self.tables}

            def finish(table: Table) -> None:
                for each in fills[table.name]:
                    each.result()
                workers = f"SET max_parallel_maintenance_workers = {CORES // 4}"
                run_in_parallel(
                    cluster, [f"{workers}; {index}" for index in table.indexes], database
                )
                with cluster.connect(database) as session:
                    session.run(*table.constraints)
                    filling.finish(session, table.name)

            list(others.map(finish, self.tables))

    def prewarm(self, cluster: Cluster, device: str) -> None:
        """Makes the columns that the queries name resident."""
        words = ",".join(set(re.findall(r"[a-z]\w*", " ".join(self.queries.values()))))
        with gpuagg_session(cluster, device) as session:
            session.set({"gpuagg.mode": "auto"})
            session.run(
                "SELECT gpuagg_prewarm(attrelid, array_agg(attname)) FROM pg_attribute "
                f"WHERE attrelid = ANY ('{{{','.join(t.name for t in self.tables)}}}'::regclass[]) "
                f"AND attname = ANY ('{{{words}}}') GROUP BY attrelid"
            )
