"""Index scans against the sequential scan."""

import random

from test.harness.answers import plan_nodes
from test.harness.case import workers
from test.harness.similarity import (
    BACKEND,
    PROBE,
    SERVICE,
    SIDES,
    SimilarityTest,
    index_scans,
    names,
    scan_sequentially,
    use_index,
)

CODECS = ["copy", "bitpack", "varint", "bitpack_copy", "bitpack_varint"]
CODECS += ["delta", *(f"delta_{name}" for name in CODECS[1:])]

NEAREST = f"SELECT id, name <~> {PROBE} FROM t ORDER BY 2"


class GeneratedSearches(SimilarityTest):
    def create_changed_table(self, value, operator_class=""):
        """It has several segments, rows marked dead and not yet marked, and a tail."""
        insert = f"INSERT INTO t SELECT id, {value} FROM generate_series"
        self.db.run(
            "DROP TABLE IF EXISTS t",
            f"CREATE TABLE t AS SELECT id, {value} AS v FROM generate_series(1, 2400) id",
            f"CREATE INDEX i ON t USING gpuagg (v {operator_class})",
            f"{insert}(2401, 2800) id",
            "DELETE FROM t WHERE id % 9 = 0",
            "VACUUM ANALYZE t",
            f"{insert}(2801, 3000) id",
            "DELETE FROM t WHERE id % 10 < 3",
        )
        self.assertEqual([s.dead_rows > 0 for s in self.index_file().segments], [True, True])

    def check_random_query(self, chance, operators, probe):
        operator, first = chance.choice(operators), probe()
        distance = chance.choice([f"v {operator} {first}", f"{first} {operator} v"])
        conditions = ["true", "true", "id % 3 = 0", "id % 499 = 5", "v IS NULL", "id > 2790"]
        if "<->" in operators:
            self.db.set(
                {"pg_trgm.similarity_threshold": chance.choice([0, 0.1, 0.25, 0.3, 0.5, 1])}
            )
            conditions += [f"v % {first}", f"v % {first} AND id % 2 = 0", f"{probe()} % v"]
        condition = chance.choice(conditions)
        limit = chance.choice(["LIMIT 1", "LIMIT 10", "LIMIT 10", "LIMIT 65", "LIMIT 700", ""])
        limit += chance.choice(["", "", " OFFSET 3", " OFFSET 300"])
        second_keys = ["id DESC", f"v {chance.choice(operators)} {probe()}, id"]
        sorted_later = "% v" in condition or ("v %" in condition and operator == "<#>")
        if sorted_later or chance.random() < 0.3:
            order = f"ORDER BY 2, {chance.choice(second_keys)} {limit}"
            self.assert_searches(f"SELECT id, {distance} FROM t WHERE {condition} {order}")
        else:
            self.assert_nearest(distance, limit, f"t WHERE {condition}")

    def test_text(self):
        chance = random.Random(self.options.seed)
        self.create_changed_table("name_of(id)", "gpuagg_trgm_ops")

        def probe():
            text = self.db.value(f"SELECT coalesce(name_of({chance.randrange(4000)}), '?')")
            text = "".join(letter for letter in text if chance.random() < 0.85)
            return f"'{chance.choice([text] * 6 + [text[:2], 'zzz', ''])}'::text"

        for _ in range(self.options.queries):
            self.check_random_query(chance, ["<~>", "<#>", "<->"], probe)

    def test_arrays(self):
        chance = random.Random(self.options.seed)
        for element_type, scale in (("int2", 9), ("int4", 2**20), ("int8", 2**40), ("text", 1)):

            def array(number, element_type=element_type, scale=scale):
                element = f"hashint4({number} * 31 + g) % (3 + g * 9) * {scale}"
                elements = f"SELECT {element} FROM generate_series(1, {number} % 13) g"
                return f"ARRAY({elements})::{element_type}[]"

            self.create_changed_table(f"CASE WHEN id % 53 <> 0 THEN {array('id')} END")
            for _ in range(self.options.queries // 6):
                self.check_random_query(
                    chance, ["<~>", "<#>"], lambda array=array: array(chance.randrange(4000))
                )


class SearchKernel(SimilarityTest):
    """Each of the kernel's paths, at the least size that reaches it."""

    def test_every_codec(self):
        self.db.run(f"CREATE TABLE t AS {names(1, 4000)}")
        sizes = {}
        for codec in ["auto", *CODECS]:
            with self.subTest(codec):
                self.db.run(f"CREATE INDEX i ON t USING gpuagg (name) WITH (codec = {codec})")
                sizes[codec] = self.index_file().segments[0].image_bytes
                self.assert_nearest("name <~> 'Marina Olsen Berger 3f'", "LIMIT 900")
                self.db.run("DROP INDEX i")
        self.assertLessEqual(sizes.pop("auto"), min(sizes.values()))
        self.assertEqual(sizes.pop("copy"), sizes["delta"])
        self.assertEqual(len(set(sizes.values())), len(sizes), sizes)

    def test_several_bands(self):
        self.db.run(
            """CREATE TABLE t AS SELECT id,
                (ARRAY[id % 2, 2 + id % 61, 70 + id % 997, 2000 + id, -id % 5])[:1 + id % 5] tags
            FROM generate_series(1, 70000) id""",
            "CREATE INDEX i ON t USING gpuagg (tags)",
        )
        for probe in ("{1}", "{0,9,500}", "{1,30,80,69004,-4,77}", "{-99}"):
            self.assert_nearest(f"tags <~> '{probe}'")
        self.assert_nearest("tags <#> '{0,9,500,-2}'", "LIMIT 1024")

    def test_counts_too_large_for_a_byte(self):
        self.db.run(
            """CREATE TABLE t AS SELECT id, ARRAY(SELECT generate_series(1, length)) tags
            FROM generate_series(1, 9000) id,
                coalesce(('{126,127,128,129,255,256,257}'::int[])[id], id % 4) length""",
            "CREATE INDEX i ON t USING gpuagg (tags)",
        )
        for length in (127, 128, 256):
            for operator in ("<~>", "<#>"):
                self.assert_nearest(f"tags {operator} ARRAY(SELECT generate_series(1, {length}))")

    def test_more_ties_than_candidates_fit(self):
        self.db.run(
            """CREATE TABLE t AS SELECT id, CASE WHEN id % 2500 = 0 THEN 'mari olsen'
                WHEN id % 2 = 0 THEN 'mari' ELSE 'olse' END AS name
            FROM generate_series(1, 9000) id""",
            "CREATE INDEX i ON t USING gpuagg (name)",
        )
        for limit in ("LIMIT 1", "LIMIT 56", "LIMIT 57", "LIMIT 1024", "LIMIT 5 OFFSET 900", ""):
            self.assert_nearest(limit=limit)
        self.assert_nearest("name <~> 'unheard'")

    def test_batch_with_dead_rows(self):
        self.create_table()
        self.db.run("DELETE FROM t WHERE id % 7 = 0", "VACUUM t")
        self.assert_topk(f"ARRAY(SELECT name FROM ({names(5000, 5040)}) n)", 5)


class Scans(SimilarityTest):
    def setUp(self):
        super().setUp()
        self.create_table()

    def count_searches(self, sql):
        use_index(self.db, "require")
        before = self.stats()["searches"]
        self.db.run(sql)
        return self.stats()["searches"] - before

    def test_rows_that_share_nothing_and_then_nulls_come_last(self):
        rows = self.assert_nearest(limit="").rows
        self.assertEqual(len(rows), 3000)
        self.assertEqual([distance for _, distance in rows[-31:]], ["1"] + [None] * 30)

    def test_limit_sizes_the_search(self):
        self.assertEqual(self.count_searches(f"{NEAREST} LIMIT 900"), 1)
        self.assertEqual(self.count_searches(f"{NEAREST} LIMIT 5 OFFSET 800"), 1)
        self.assertEqual(self.count_searches(f"DECLARE c CURSOR FOR {NEAREST}; MOVE 900 c"), 3)
        self.db.run("SET plan_cache_mode = force_generic_plan", f"PREPARE p AS {NEAREST} LIMIT $1")
        self.assertEqual(self.count_searches("EXECUTE p(900)"), 1)
        lateral = f"SELECT FROM unnest('{{3,900,200}}'::int[]) k, LATERAL ({NEAREST} LIMIT k) m"
        self.assertEqual(self.count_searches(lateral), 3)

    def test_more_keys_than_a_block_holds_are_listed(self):
        self.db.run(f"INSERT INTO t {names(3001, 3100)}")
        for limit in (1025, 2999, 3050, 5000):
            self.assertEqual(self.count_searches(f"{NEAREST} LIMIT {limit}"), 1)
            self.assert_nearest(limit=f"LIMIT {limit}")
        self.assert_nearest(limit=f"LIMIT {2**63 - 1} OFFSET {2**63 - 1}")

    def test_more_rows_than_work_mem_holds_keys_for(self):
        self.db.run(f"INSERT INTO t {names(3001, 40000)}", "SET work_mem = '64kB'")
        self.assert_complete()

    def test_longest_probe(self):
        self.db.run(
            """CREATE TABLE long AS SELECT id, ARRAY(SELECT generate_series(1, id)) tags
            FROM unnest('{1,65535,65536,500000}'::int[]) id""",
            "CREATE INDEX ON long USING gpuagg (tags)",
        )
        found = self.assert_nearest("tags <#> ARRAY(SELECT generate_series(1, 500000))", "", "long")
        self.assertEqual([-int(row[1]) for row in found.rows], [500000, 65536, 65535, 1])

    def test_distance_is_not_computed_again(self):
        function = "'gpuagg_jaccard_distance(text, text)'::regprocedure"
        calls = f"SELECT coalesce(pg_stat_get_xact_function_calls({function}), 0)"
        self.db.run("SET track_functions = 'all'", "BEGIN")
        use_index(self.db, SERVICE)
        self.db.run(f"{NEAREST} LIMIT 50", f"{NEAREST}, id LIMIT 50")
        self.assertEqual(self.db.value(calls), "0")
        self.db.run(f"SELECT name <~> 'other' FROM t ORDER BY name <~> {PROBE} LIMIT 50")
        self.assertEqual(self.db.value(calls), "50")

    def test_distance_inside_other_expressions(self):
        self.db.run("CREATE DOMAIN below_two AS real CHECK (VALUE < 2)")
        distance = f"name <~> {PROBE}"
        for target in (
            f"1 - ({distance}), ({distance})::below_two, (id / 9000.0)::below_two",
            f"CASE WHEN id % 2 = 0 THEN {distance} END, name <#> {PROBE}",
            f"(SELECT {distance}), (SELECT id + 1)",
            f"unnest(ARRAY[{distance}, 0])",
        ):
            self.assert_searches(f"SELECT {target} FROM t ORDER BY {distance}, id LIMIT 40")

    def test_sort_keys_after_a_null_probe(self):
        null, other = "name <~> (SELECT NULL::text)", "name <~> 'Ben Holm'"
        for keys in (f"{null}, {other}", f"name <#> {PROBE}, {null}, {other}"):
            self.assert_searches(f"SELECT {keys} FROM t ORDER BY {keys} LIMIT 100")

    def test_with_ties(self):
        ties = f"SELECT id FROM t ORDER BY name <#> {PROBE} FETCH FIRST 20 ROWS WITH TIES"
        self.assertGreater(
            len(self.assert_searches(f"SELECT * FROM ({ties}) s ORDER BY 1").rows), 20
        )

    def test_threshold_at_every_score(self):
        scores = self.db.rows(
            f"SELECT DISTINCT similarity(name, {PROBE})::float8 FROM t ORDER BY 1"
        )
        for (score,) in scores[:-1:4]:
            for threshold in (float(score), float(score) + 1e-9):
                self.db.set({"pg_trgm.similarity_threshold": threshold})
                self.assert_nearest(f"name <-> {PROBE}", "", f"t WHERE name % {PROBE}")

    def test_bitmap_scan(self):
        sql = f"SELECT id FROM t WHERE name % {PROBE} OR name % 'Ben Holmer' ORDER BY id"
        self.assertTrue(self.assert_searches(sql).rows)
        scans = index_scans(self.db.explain(sql))
        self.assertEqual([scan["Node Type"] for scan in scans], ["Bitmap Index Scan"] * 2)

    def test_condition_with_another_probe_leads_the_search(self):
        sql = f"SELECT id FROM t WHERE name % 'unheard' ORDER BY name <-> {PROBE} LIMIT 5"
        self.assert_searches(sql)
        for node in plan_nodes(self.db.explain(sql)["Plan"]):
            self.assertEqual(node.get("Rows Removed by Index Recheck", 0), 0)

    def test_planner_chooses_it_unforced(self):
        for sql in (f"{NEAREST} LIMIT 5", f"{NEAREST}, id LIMIT 5"):
            self.assertTrue(index_scans(self.db.explain(sql)), sql)

    def test_auto_mode_keeps_a_small_index_in_the_backend(self):
        for side in (BACKEND, SERVICE):
            with self.assert_searched_in(side):
                self.assertTrue(index_scans(self.db.explain(f"{NEAREST} LIMIT 5")))
            self.db.run(f"INSERT INTO t {names(1, 6000)}", "REINDEX INDEX i")

    def test_scrolling_cursor(self):
        want = scan_sequentially(self.db, f"{NEAREST}, ctid LIMIT 100").rows
        for side in SIDES:
            use_index(self.db, side)
            with self.assert_searched_in(side):
                self.db.run("BEGIN", f"DECLARE c SCROLL CURSOR FOR {NEAREST}")
                self.assertEqual(self.db.rows("FETCH 100 c"), want)
                self.assertEqual(self.db.rows("FETCH BACKWARD ALL c"), want[-2::-1])
                self.db.run("COMMIT")

    def test_in_parallel_workers(self):
        self.db.run(f"CREATE TABLE typed AS {names(5000, 5300)}", "ANALYZE typed")
        self.db.set(workers(2) | {"parallel_leader_participation": "off", "gpuagg.mode": SERVICE})
        sql = "SELECT typed.id, t.id FROM typed JOIN t ON t.name % typed.name ORDER BY 1, 2"
        self.db.set({"pg_trgm.similarity_threshold": 0.8})
        with self.assert_searched_in(SERVICE):
            got = self.db.query(sql)
        plan = self.db.explain(sql)["Plan"]
        self.assertTrue([n for n in plan_nodes(plan) if n.get("Workers Launched")], plan)
        self.assertTrue(got.rows)
        self.assert_same_rows(scan_sequentially(self.db, sql), got, sql)

    def test_rescans_keep_no_memory(self):
        use_index(self.db, SERVICE)
        self.db.run(
            """BEGIN; DECLARE c CURSOR FOR SELECT m.* FROM generate_series(1, 2000) g,
            LATERAL (SELECT id FROM t ORDER BY name <~> (name_of(g) || 'é') LIMIT 1) m"""
        )
        used = "SELECT used_bytes FROM pg_backend_memory_contexts WHERE name = 'ExecutorState'"
        sizes = []
        with self.assert_searched_in(SERVICE):
            for _ in range(2):
                self.db.run("MOVE 1000 c")
                sizes.append(sum(int(size) for (size,) in self.db.rows(used)))
        self.assertLess(sizes[1] - sizes[0], 4000)
