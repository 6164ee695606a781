"""The sections that time each query: gpuagg streaming, cold and resident, and its peers."""

from dataclasses import dataclass, field
from pathlib import Path

from bench import duck, h2o
from bench.checksum import Checksum, Digest, agree
from bench.report import Report
from bench.timing import Timing, capped, median_run, through_sql, wall_time
from test.harness.answers import gpuagg_nodes
from test.harness.cluster import Cluster
from test.harness.session import Session, SqlError

SMALL_RESULT = 1000
REPEAT_POSTGRES_UNDER_MS = 3000


def gpuagg_session(
    cluster: Cluster, device: str, residency: str = "on", database: str = "postgres"
) -> Session:
    session = cluster.connect(database)
    session.set({"gpuagg.mode": "require", "gpuagg.device": device, "gpuagg.residency": residency})
    return session


def postgres_session(cluster: Cluster) -> Session:
    session = cluster.connect()
    session.set({"gpuagg.mode": "off"})
    return session


def offloadable(cluster: Cluster, names: list[str]) -> list[str]:
    kept = []
    with gpuagg_session(cluster, "auto") as session:
        for name in names:
            try:
                session.explain(h2o.QUERIES[name], "COSTS")
                kept.append(name)
            except SqlError as error:
                print(f"{name} is left out: {str(error).splitlines()[0].removeprefix('ERROR:  ')}")
    return kept


@dataclass
class QuerySections:
    cluster: Cluster
    report: Report
    checksums: dict[str, Checksum]
    check_answers: bool
    # By query: the first peer that gave a digest, and that digest.
    references: dict[str, tuple[str, Digest]] = field(default_factory=dict)

    def judge(self, engine: str, name: str, digest: Digest) -> None:
        peer, reference = self.references[name]
        self.report.add_answer(f"{name}, {engine} against {peer}", agree(digest, reference))

    def add_peer_digest(self, peer: str, name: str, digest: Digest) -> None:
        if name in self.references:
            self.judge(peer, name, digest)
        else:
            self.references[name] = peer, digest

    def duckdb(self, folders: list[Path], files: list[Path]) -> None:
        job = duck.Job(
            h2o.duckdb_load(files),
            timed={name: h2o.QUERIES[name] for name in self.checksums},
            answered={name: checksum.sql for name, checksum in self.checksums.items()},
        )
        for run in duck.run_all(folders, job, self.cluster.home):
            self.report.timings[f"DuckDB {run.version}"] = run.timings
            for name, (digest,) in run.answers.items():
                self.add_peer_digest(f"DuckDB {run.version}", name, list(digest))

    def postgres(self, names: list[str], cap_seconds: float) -> None:
        with postgres_session(self.cluster) as session:
            for name in names:
                timing = Timing(cap_seconds * 1000, over_cap=True)
                with capped(session, cap_seconds):
                    timing = through_sql(session, h2o.QUERIES[name])
                    if timing.ms < REPEAT_POSTGRES_UNDER_MS or name not in self.references:
                        timing.ms = min(timing.ms, self.postgres_checksum(session, name))
                self.report.timings["PostgreSQL"][name] = timing

    def postgres_checksum(self, session: Session, name: str) -> float:
        """Returns its time, since it serves as the query's second run."""
        ms, digest = wall_time(lambda: self.checksums[name].in_postgres(session))
        self.add_peer_digest("PostgreSQL", name, digest)
        return ms

    def gpuagg_query(self, session: Session, engine: str, name: str, cold: bool) -> Timing:
        sql = h2o.QUERIES[name]
        if cold:
            session.run("SELECT gpuagg_evict('x')")
            return through_sql(session, sql)
        timing = median_run(lambda: through_sql(session, sql))
        if timing.rows and timing.rows <= SMALL_RESULT:
            timing.client_ms = wall_time(lambda: session.query(sql))[0]
        if self.check_answers and name in self.references:
            # Under require, the checksum's own aggregates would be an error.
            session.set({"gpuagg.mode": "force"})
            checksum = self.checksums[name]
            if not gpuagg_nodes(session.explain(checksum.sql, "COSTS")):
                raise SqlError("the checksum's query is not offloaded")
            self.judge(engine, name, checksum.in_postgres(session))
            session.set({"gpuagg.mode": "require"})
        return timing

    def gpuagg(self, device: str, section: str) -> None:
        """Runs the section "streaming", "cold" or "resident"."""
        engine = f"{device} {section}"
        residency = "off" if section == "streaming" else "on"
        with gpuagg_session(self.cluster, device, residency) as session:
            if section == "resident":
                self.prewarm(session, device)
            for name in self.checksums:
                try:
                    timing = self.gpuagg_query(session, engine, name, section == "cold")
                    self.report.timings[engine][name] = timing
                except SqlError as error:
                    self.report.add_answer(f"{name}, {engine}: {error}", False)
                    session.set({"gpuagg.mode": "require"})

    def prewarm(self, session: Session, device: str) -> None:
        session.run("SELECT gpuagg_evict('x')")
        ms, _ = wall_time(lambda: session.run("SELECT gpuagg_prewarm('x')"))
        self.report.add_facts(f"{device} prewarm", {"ms": ms})

    def bytes_per_row(self, device: str) -> None:
        with gpuagg_session(self.cluster, device) as session:
            session.run("SELECT gpuagg_prewarm('x')")
            columns = session.rows(
                "SELECT attname, bytes::float8 / rows FROM gpuagg_resident "
                f"WHERE relation = 'x'::regclass AND device = '{device}'"
            )
        sizes = {str(name): float(size or 0) for name, size in columns}
        self.report.add_facts(f"{device} bytes a row", {"total": sum(sizes.values()), **sizes})
