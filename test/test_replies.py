"""A backend whose service sends nonsense raises an error or falls back, and never crashes."""

import random
import struct
from collections import Counter

from test.harness.case import ClusterTest
from test.harness.relay import relay
from test.harness.session import SqlError

QUERIES = [
    "SELECT w, length(w), id, sum(n), avg(v), stddev(v) FROM t GROUP BY w, id",
    """SELECT md5(w), mode() WITHIN GROUP (ORDER BY w COLLATE "und-x-icu"), gpu_top_k(n, 2)
        FROM t GROUP BY 1""",
    "SELECT v FROM t ORDER BY w <~> 'word 1' LIMIT 3",
    "SELECT * FROM gpuagg_resident, gpuagg_status()",
]
NUMBERS = [0, 1, 2, 3, 7, 8, 255, 2**16, 2**21 - 8, 2**21, 2**24, 2**31 - 1, 2**32 - 8, 2**32 - 1]

# Where a batch from the service starts: the first slot, and the mailbox.
BATCHES = [0, 8 * 2**20]


class Replies(ClusterTest):
    def setUp(self):
        super().setUp()
        self.db.run(
            """CREATE TABLE t AS SELECT i v, i * 0.5 n, repeat('word ', i % 2 * 40 + 1) || i w,
                md5(i::text)::uuid id FROM generate_series(1, 20) i""",
            "CREATE INDEX i ON t USING gpuagg (w)",
            "VACUUM ANALYZE t",
            "SELECT gpuagg_prewarm('t'), gpuagg_prewarm('i')",
        )

    def outcome(self, sql, on_reply, patience="1min"):
        with relay(self.cluster, lambda *_: None, on_reply), self.cluster.connect() as session:
            session.run("SET search_path = scratch, public; SET enable_seqscan = off")
            session.set({"gpuagg.mode": "require"})
            try:
                session.run(f"SET LOCAL statement_timeout = '{patience}'; EXPLAIN ANALYZE {sql}")
            except SqlError as error:
                self.assertEqual(session.value("SELECT 1"), "1")
                return str(error).splitlines()[0]
        return "no error"

    def test_text_that_is_not_a_plain_value(self):
        """PostgreSQL would take these for a pointer, compressed data and a negative size."""
        for header in (b"\1\1", b"\x22\0\0\0", b"\0\0\0\0", b"\xfc\xff\xff\x0f"):

            def spoil(_, segment, header=header):
                if (at := segment.find(b"word 2\0")) > 0:
                    segment[at - 1 : at - 1 + len(header)] = header

            self.assertIn("service sent", self.outcome(QUERIES[0], spoil), header)

    def test_random_lengths_and_offsets(self):
        chance, outcomes = random.Random(self.options.seed), Counter()

        def spoil(message, segment):
            number = struct.pack("<I", chance.choice(NUMBERS))
            if chance.random() < 0.1:
                at = chance.choice([4, 8, 12, 16 + 8 * 7])
                message[at : at + 4] = number
            elif chance.random() < 0.5:
                at = chance.choice(BATCHES) + 4 * chance.randrange(40)
                segment[at : at + 4] = number

        for _ in range(self.options.damages):
            outcomes[self.outcome(chance.choice(QUERIES), spoil, "300ms")] += 1
        self.assertTrue(any("malformed batch" in text for text in outcomes), outcomes)
