"""Tables in CSV files and queries with small results, and how each engine loads them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import duck
from bench.loading import literal, run_in_parallel
from bench.queries import postgres_session
from test.harness.cluster import Cluster
from test.harness.install import CORES

# PostgreSQL's own least size for a parallel scan.
PARALLEL_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Suite:
    name: str
    schema: str
    files: dict[str, list[Path]]  # by table; each has a header line
    indexes: list[str]
    queries: dict[str, str]

    def parts(self) -> list[tuple[str, Path]]:
        return [(table, file) for table, files in self.files.items() for file in files]

    def duckdb_job(self) -> duck.Job:
        """It gets no indexes, which it would not use. A quoted empty field is not NULL."""
        options = "FORMAT csv, HEADER, AUTO_DETECT false, ALLOW_QUOTED_NULLS false"
        copies = [f"COPY {table} FROM {literal(file)} ({options})" for table, file in self.parts()]
        return duck.Job([self.schema, *copies], timed=self.queries, answered=self.queries)

    def load(self, cluster: Cluster) -> None:
        """Leaves all of it vacuumed and in shared buffers. To spare the disk, it keeps no file."""

        def copy(part: tuple[str, Path]) -> None:
            table, file = part
            with cluster.connect() as loader:
                loader.run(f"COPY {table} FROM {literal(file)} (FORMAT csv, HEADER)")
            file.unlink()

        cluster.configure({"max_wal_size": "8GB"})
        cluster.control("reload")
        with postgres_session(cluster) as session:
            session.run("CREATE EXTENSION IF NOT EXISTS pg_prewarm", self.schema)
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(copy, self.parts()))
            for table in self.files:
                if int(session.value(f"SELECT pg_relation_size('{table}')")) >= PARALLEL_BYTES:
                    session.run(f"ALTER TABLE {table} SET (parallel_workers = {CORES - 1})")
                # A parallel scan sets the hint bits, which VACUUM would otherwise do on one core.
                session.run(f"SELECT pg_prewarm('{table}')", f"SELECT count(*) FROM {table}")
            run_in_parallel(cluster, [f"VACUUM ANALYZE {table}" for table in self.files])
            run_in_parallel(cluster, self.indexes)
            session.run(
                "SELECT pg_prewarm(indexrelid) FROM pg_index "
                f"WHERE indrelid = ANY ('{{{','.join(self.files)}}}'::regclass[])",
                "CHECKPOINT",
            )
