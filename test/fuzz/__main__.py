"""Fuzzes the index's segments and the service's protocol, with clang's libFuzzer.

The inputs that it finds are kept under the build folder for the next run, and one that fails is
left beside them.
"""

import argparse
import mmap
import re
import sys
from pathlib import Path

from test.harness.cluster import running_cluster
from test.harness.install import build_dir, check, make, run, temporary_installation
from test.harness.relay import relay

# The steps of protocol.c.
WRITE, SEND, RECEIVE = b"\0", b"\1", b"\2"
MOST_BYTES = 255

TABLE = """
    CREATE TABLE t AS SELECT i % 3 k, nullif(i, 4)::int8 v, i * 0.25 n, i / 4::float8 f,
        'w' || i % 4 w, timestamp '2020-01-01' + i * interval '9 h' AS at, md5(i::text)::uuid id
    FROM generate_series(1, 24) i
"""
QUERIES = [
    "SELECT k, count(*), sum(v), min(n), avg(f) FROM t WHERE v > 1 AND w <> 'w2' GROUP BY 1",
    "SELECT w, id, sum(n * 2 + v) FROM t WHERE k IN (0, 2) GROUP BY 1, 2",
    "SELECT v * 99999, sum(k) FROM t GROUP BY 1 HAVING count(*) < 2 ORDER BY 2 DESC, 1 LIMIT 2",
    "SELECT k, w, count(DISTINCT v), stddev(f) FROM t GROUP BY ROLLUP (1, 2)",
    "SELECT date_trunc('day', at), bit_or(v) FROM t GROUP BY 1",
    "SELECT upper(w), count(*) FROM t WHERE w LIKE 'w%' GROUP BY 1",
    "SELECT k, gpu_median(f), mode() WITHIN GROUP (ORDER BY w), gpu_top_k(n, 2) FROM t GROUP BY 1",
    "SELECT b.w, sum(a.n) FROM t a LEFT JOIN t b ON a.v = b.k GROUP BY 1",
    "SELECT count(*) FROM t a WHERE EXISTS (SELECT FROM t b WHERE a.w = b.w AND b.v > 7)",
    "SET enable_seqscan = off; SELECT v FROM t ORDER BY w <~> 'w1' LIMIT 2",
    "SELECT gpuagg_prewarm('t', '{k}'), gpuagg_status(), gpuagg_evict('t'); TABLE gpuagg_resident",
]


class Recorder:
    """Turns a conversation into steps: what the backend wrote and sent, and when it waited."""

    def __init__(self) -> None:
        self.steps = bytearray()
        self.known = b""

    def add_bytes(self, data: bytes) -> None:
        self.steps += bytes([len(data)]) + data

    def on_request(self, message: bytearray, segment: mmap.mmap) -> None:
        known, self.known = self.known or bytes(len(segment)), segment[:]
        for page in range(0, len(segment), mmap.PAGESIZE):
            old, new = (each[page : page + mmap.PAGESIZE] for each in (known, self.known))
            changes = bytes(a != b for a, b in zip(old, new, strict=True)) if old != new else b""
            for found in re.finditer(rb"\x01(?:\x00{0,7}\x01){0,30}", changes):
                self.steps += WRITE + (page + found.start()).to_bytes(3, "little")
                self.add_bytes(new[found.start() : found.end()])
        self.steps += SEND
        self.add_bytes(bytes(message[:MOST_BYTES].rstrip(b"\0")))

    def on_reply(self, _: bytearray, segment: mmap.mmap) -> None:
        self.known = segment[:]
        self.steps += RECEIVE


def record_queries(folder: Path) -> None:
    """Each runs twice, and so first loads the table and then finds it resident."""
    settings = {"gpuagg.mode": "require", "gpuagg.device": "cpu", "gpuagg.memory_limit": "32MB"}
    with (
        temporary_installation() as installation,
        running_cluster(installation, settings) as cluster,
        cluster.connect() as owner,
    ):
        owner.run(TABLE, "CREATE INDEX i ON t USING gpuagg (w)", "VACUUM ANALYZE t")
        for number, sql in enumerate(QUERIES):
            owner.run("SELECT gpuagg_evict('t'), gpuagg_evict('i')")
            recorder = Recorder()
            with relay(cluster, recorder.on_request, recorder.on_reply), cluster.connect() as db:
                db.run(sql, sql)
            (folder / f"query-{number}").write_bytes(recorder.steps)


def fuzz(target: str, seconds: int) -> bool:
    inputs = build_dir() / "fuzz" / target
    inputs.mkdir(parents=True, exist_ok=True)
    check(make(f"fuzz-{target}"))
    if target == "protocol":
        record_queries(inputs)
    options = [f"-max_total_time={seconds}", "-max_len=4096", "-timeout=60", "-malloc_limit_mb=-1"]
    done = run([build_dir() / f"fuzz-{target}", *options, f"-artifact_prefix={inputs}-", inputs])
    print(f"{target}: {done.stdout[-8000:] if done.returncode else done.stdout.splitlines()[-1]}")
    return done.returncode == 0


def main() -> int:
    targets = ["search", "protocol"]
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("--target", choices=targets, help="default: both")
    parser.add_argument("--seconds", type=int, default=60, help="for each (default: %(default)s)")
    args = parser.parse_args()
    passed = [fuzz(target, args.seconds) for target in targets if args.target in (None, target)]
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
