"""Indexes with random bytes changed and their checksums mended, so that only parsing can tell."""

import random
from collections import Counter

from test.harness.session import SqlError
from test.harness.similarity import PROBE, SIDES, SimilarityTest, names, use_index

AT_ONCE = 60
CLASSES = {"gpuagg_text_ops": "<~>", "gpuagg_edit_ops": "<!>", "gpuagg_text_sequence_ops": "<|>"}
EDGES = [b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f"]


def damage(chance, file):
    """Headers are small and decide the most, so the start of a page is the likeliest place."""
    segment = chance.choice(file.segments)
    parts = [
        [0],
        file.tail,
        file.manifest,
        file.manifest,
        segment.image[:1],
        segment.image,
        segment.dead,
    ]
    block = chance.choice(chance.choice([part for part in parts if part]))
    size = len(file.contents(block))
    for _ in range(chance.choice([1, 1, 3]) if size else 0):
        at = chance.randrange(min(size, chance.choice([24, 200, size])))
        data = chance.choice([*EDGES, *[chance.randbytes(1)] * 8])
        file.miswrite(block, at, data[: size - at])
        file.data = file.path.read_bytes()


class IndexFuzz(SimilarityTest):
    # PostgreSQL's own checksums would get there first.
    server_settings = {"ignore_checksum_failure": "on", "client_min_messages": "error"}

    def use(self, table, operator):
        """Yields what each kind of use comes to. A wrong answer is no fault here."""
        search = f"SELECT FROM {table} ORDER BY name {operator} {PROBE}"
        topk = f"SELECT gpuagg_topk('{table}_i', ARRAY[{PROBE}], 500)"
        for side, sql in [
            *((side, f"{search} LIMIT {limit}") for side in SIDES for limit in (3, "ALL")),
            (SIDES[0], topk if operator == "<~>" else search),
            (SIDES[0], "TABLE gpuagg_resident"),
            (SIDES[0], f"INSERT INTO {table} {names(1, 50)}"),
            (SIDES[0], f"DELETE FROM {table} WHERE id % 2 = 0"),
            (SIDES[0], f"VACUUM (INDEX_CLEANUP on) {table}"),
            (SIDES[0], search),
        ]:
            use_index(self.db, side)
            try:
                self.db.run(sql)
                yield "no error"
            except SqlError as error:
                self.assertNotIn(error.sqlstate, ("", "57014"), error)
                yield error.sqlstate

    def try_some(self, chance, count):
        tables = {f"t{number}": chance.choice(list(CLASSES)) for number in range(count)}
        for table, operator_class in tables.items():
            self.db.run(
                f"CREATE TABLE {table} AS {names(1, 300)}",
                f"CREATE INDEX {table}_i ON {table} USING gpuagg (name {operator_class})",
                f"DELETE FROM {table} WHERE id % 10 = 0; INSERT INTO {table} {names(301, 320)}",
                f"VACUUM {table}",
                f"INSERT INTO {table} {names(321, 340)}",
            )
        files = [self.index_file(f"{table}_i") for table in tables]
        self.cluster.stop()
        for file in files:
            damage(chance, file)
        self.cluster.start()
        self.db = self.connect()
        service = self.service_pid()
        for table, operator_class in tables.items():
            yield from self.use(table, CLASSES[operator_class])
            self.db.run(f"DROP TABLE {table}")
        self.assertEqual(self.service_pid(), service)

    def test_neither_the_backend_nor_the_service_crashes(self):
        chance, outcomes = random.Random(self.options.seed), Counter()
        for done in range(0, self.options.damages, AT_ONCE):
            outcomes.update(self.try_some(chance, min(self.options.damages - done, AT_ONCE)))
        self.report(f"{self.options.damages} indexes, {dict(outcomes)}")
        self.assertGreater(outcomes["XX002"], 0)
