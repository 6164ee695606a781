"""The sections on fuzzy joins, on many clients, and on look-ups while the table is written to."""

import re
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import names, searches, sparse_peer
from bench.searches import GIST, K, Meter, Method, rolled_back
from bench.similarity import SimilaritySections
from bench.timing import Timing, capped, cpu_ms, median_run, through_sql
from test.harness.answers import plan_nodes
from test.harness.install import CORES, check, run
from test.harness.session import Session

TRGM = Method("trgm", "gpuagg (name gpuagg_trgm_ops)")
THRESHOLD = 0.6
CLIENTS = 16
WRITES_A_SECOND = 1000
LEAST_AUTOVACUUMS = 2
MOST_EXTRA_SECONDS = 20


@dataclass
class JoinSections:
    """The table has one index while they run, of gpuagg_trgm_ops."""

    base: SimilaritySections
    seconds: int
    cap_seconds: float
    sparse_dot_topn: Path | None

    def __post_init__(self) -> None:
        self.table, self.device = self.base.table, self.base.devices[0]

    def build_for_joins(self) -> None:
        with names.connect(self.base.cluster) as session:
            for method in self.base.built:
                session.run(f"DROP INDEX {method.index(self.table)}")
            session.run(f"VACUUM {self.table.name}", TRGM.create(self.table))
        self.base.built = [TRGM]

    def on_device(self, device: str) -> Session:
        session = self.base.on_device(device)
        session.run(f"SELECT gpuagg_prewarm('{TRGM.index(self.table)}')")
        return session

    def lateral(self, columns: str) -> str:
        return (
            f"SELECT {columns} FROM {self.table.probe_table} CROSS JOIN LATERAL "
            f"(SELECT ctid AS tid, name, name <-> q AS distance FROM {self.table.name} "
            f"ORDER BY distance LIMIT {K}) found"
        )

    def judge_batching(self, session: Session, what: str, sql: str) -> None:
        nodes = plan_nodes(session.explain(sql, "COSTS")["Plan"])
        self.base.judge(f"{what} is batched", any("Probe Key" in node for node in nodes))

    def time_join(self, device: str) -> dict[str, float]:
        sql, runs, answers = self.lateral("id, name, distance"), [], self.base.answers
        with self.on_device(device) as session:
            self.judge_batching(session, f"the join on {device}", sql)
            session.run(
                "CREATE TEMP TABLE joined AS "
                + self.lateral("id, tid, name <-> q AS again, distance")
            )
            count = int(session.value("SELECT count(*) FROM joined"))
            rows = session.rows(f"TABLE joined ORDER BY id, distance LIMIT {len(answers) * K}")
            right = all(
                searches.is_right([row[1:] for row in rows if row[0] == str(number)], want)
                for number, want in enumerate(answers, 1)
            )
            self.base.judge(f"the join on {device} against the sequential scan", right)

            def once() -> Timing:
                runs.append(through_sql(session, sql))
                return runs[-1]

            meter, cpu = Meter(session), cpu_ms(session.pid)
            timing = median_run(once)
            cpu, spent = cpu_ms(session.pid) - cpu, meter.read()
        probes = len(self.table.probes)
        self.base.judge(f"{device} did the join's searches", spent["searches"] > 0)
        return {
            "probes": probes,
            "rows": count,
            "ms": timing.ms,
            "kernel, ms": spent["search_count_ms"] / len(runs),
            "backend's CPU, ms": cpu / len(runs),
            "launches": spent["search_launches"] / len(runs),
        }

    def join(self) -> None:
        self.base.add_table(f"join, top {K}", {d: self.time_join(d) for d in self.base.devices})

    def time_self_join(self, device: str) -> dict[str, float]:
        name, what = self.table.name, f"the self-join on {device}"
        sql = (
            f"SELECT a.name, b.name FROM {name} a JOIN {name} b "
            "ON a.name % b.name AND a.ctid < b.ctid"
        )
        sample = "a.ctid <= '(0,16)'"

        def scan(share: str) -> list[str]:
            threshold = f"SET pg_trgm.similarity_threshold = {THRESHOLD}"
            return [f"{threshold}; {sql.replace(f'JOIN {name}', f'JOIN {share}')} WHERE {sample}"]

        (want,) = searches.scan_in_parts(self.base.cluster, self.table, scan)
        with (
            self.on_device(device) as session,
            rolled_back(session, searches.on_every_core(self.table)),
        ):
            session.set({"pg_trgm.similarity_threshold": THRESHOLD})
            self.judge_batching(session, what, sql)
            found = session.rows(f"{sql} WHERE {sample}")
            self.base.judge(f"{what} against the sequential scan", sorted(found) == sorted(want))
            meter = Meter(session)
            with capped(session, self.cap_seconds):
                timing = through_sql(session, sql)
                launches = meter.read()["search_launches"]
                return {"s": timing.ms / 1000, "pairs": timing.rows or 0, "launches": launches}
        print(f"{what} did not end in {self.cap_seconds:g} s")
        return {}

    def self_join(self) -> None:
        """This and the sections that follow run on the first device."""
        figures = {self.device: self.time_self_join(self.device)}
        if self.sparse_dot_topn:
            figures |= sparse_peer.time(
                self.base.cluster, self.table, self.sparse_dot_topn, THRESHOLD
            )
        self.base.add_table(f"self-join at {THRESHOLD}", figures)

    def time_clients(self, device: str) -> dict[str, float]:
        """Each look-up also fetches its probe, by primary key."""
        cluster = self.base.cluster
        script = cluster.home / "lookup.pgbench"
        script.write_text(
            f"\\set id random(1, {len(self.table.probes)})\n"
            f"SELECT name, name <-> (SELECT q FROM {self.table.probe_table} WHERE id = :id) "
            f"FROM {self.table.name} ORDER BY 2 LIMIT {K};\n"
        )
        options = ["-n", "-M", "prepared", "-c", str(CLIENTS), "-j", str(min(CLIENTS, CORES))]
        options += ["-T", str(self.seconds), "-f", str(script), names.DATABASE]
        env = cluster.env() | {"PGOPTIONS": f"-c gpuagg.mode=require -c gpuagg.device={device}"}
        with self.on_device(device) as session:
            meter = Meter(session)
            output = check(run([cluster.installation.program("pgbench"), *options], env))
            spent = meter.read()
        done = int(re.findall(r"actually processed: (\d+)", output)[0])
        self.base.judge(f"{device} did every client's search", spent["searches"] >= done)
        return {
            "look-ups/s": float(re.findall(r"tps = ([\d.]+)", output)[0]),
            "mean, ms": float(re.findall(r"latency average = ([\d.]+)", output)[0]),
            "searches a launch": spent["searches"] / max(spent["search_launches"], 1),
        }

    def clients(self) -> None:
        self.base.add_table(f"{CLIENTS} clients", {self.device: self.time_clients(self.device)})

    def write(self, stop: threading.Event) -> float:
        """Each transaction adds a name or deletes a row, in turn. Returns how many a second."""
        name = self.table.name
        with names.connect(self.base.cluster) as writer:
            most = (self.seconds + MOST_EXTRA_SECONDS) * WRITES_A_SECOND
            doomed = writer.rows(f"SELECT ctid FROM {name} ORDER BY hashtext(name) LIMIT {most}")
            start, count = time.monotonic(), 0
            while not stop.wait(max(start + count / WRITES_A_SECOND - time.monotonic(), 0)):
                tid = doomed[count // 2 % len(doomed)][0]
                copy = f"INSERT INTO {name} SELECT name || 'a' FROM {name}"
                writer.run(f"{f'DELETE FROM {name}' if count % 2 else copy} WHERE ctid = '{tid}'")
                count += 1
            return count / (time.monotonic() - start)

    def look_up(
        self, session: Session, seconds: float, enough: Callable[[], bool] = lambda: True
    ) -> dict[str, float]:
        """For so long, and then a second at a time until that is `enough`."""
        times: list[float] = []
        probes, end = self.table.probes, time.monotonic() + seconds
        while True:
            if time.monotonic() >= end:
                if enough():
                    break
                end = time.monotonic() + 1
            times.append(
                through_sql(session, TRGM.query(self.table, probes[len(times) % len(probes)])).ms
            )
        times.sort()
        return {
            "look-ups": len(times),
            "median": statistics.median(times),
            "mean": statistics.mean(times),
            "99th percentile": times[len(times) * 99 // 100],
        }

    def is_right_now(self, session: Session) -> bool:
        with rolled_back(session, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"):
            session.run("SAVEPOINT indexed; SET enable_indexscan = off")
            session.set({"min_parallel_table_scan_size": 0})
            scans = [session.rows(GIST.query(self.table, q)) for q in self.table.probes[:3]]
            session.run("ROLLBACK TO indexed")
            answers = [[distance for _, distance in rows] for rows in scans]
            return all(searches.single_answers(session, TRGM, self.table, answers))

    def writes(self) -> None:
        """Autovacuum runs after every 1,000 dead rows. This changes the table for good."""
        cluster, name = self.base.cluster, self.table.name
        vacuums = f"SELECT pg_stat_get_autovacuum_count('{name}'::regclass)"
        cluster.configure({"autovacuum": "on", "autovacuum_naptime": "1s"})
        cluster.control("reload")
        figures, device = {}, self.device
        with self.on_device(device) as session, ThreadPoolExecutor(1) as pool:
            session.run(
                f"ALTER TABLE {name} SET (autovacuum_vacuum_scale_factor = 0, "
                "autovacuum_vacuum_threshold = 1000)",
                f"VACUUM {name}",
            )
            quiet = figures[f"{device}, quiet"] = self.look_up(session, self.seconds / 2)
            stop, before = threading.Event(), int(session.value(vacuums))
            give_up = time.monotonic() + self.seconds + MOST_EXTRA_SECONDS

            def vacuumed() -> bool:
                count = int(session.value(vacuums)) - before
                return count >= LEAST_AUTOVACUUMS or time.monotonic() > give_up

            writing = pool.submit(self.write, stop)
            try:
                busy = figures[f"{device}, written"] = self.look_up(session, self.seconds, vacuumed)
                right = self.is_right_now(session)
            finally:
                stop.set()
            busy["median / quiet"] = busy["median"] / quiet["median"]
            busy["writes/s"] = writing.result()
            busy["autovacuums"] = int(session.value(vacuums)) - before
        self.base.judge("autovacuum ran under writes", busy["autovacuums"] >= LEAST_AUTOVACUUMS)
        self.base.judge(f"{device} under writes against the sequential scan", right)
        self.base.add_table("look-ups under writes, ms", figures)
