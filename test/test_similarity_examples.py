"""Runs the SQL of docs/match-counting.md."""

import random
import re
from pathlib import Path

from test.harness.similarity import BACKEND, SimilarityTest, use_index

PAGE = (Path(__file__).parent.parent / "docs" / "match-counting.md").read_text()
POINTS, NEAREST, RECALL, FLATS, WISHES = re.findall(r"```sql\n(.*?);\n```", PAGE, re.DOTALL)


class Examples(SimilarityTest):
    def test_nearest_vectors(self):
        self.db.run("SET jit = off; SET gpuagg.mode = off", POINTS, NEAREST)
        use_index(self.db, BACKEND)
        self.db.run("BEGIN")
        self.assertIn(f"It gives {self.db.value(RECALL)} here", PAGE)
        scans = "SELECT pg_stat_get_xact_numscans('points_tokens_idx'::regclass)"
        self.assertEqual(self.db.value(scans), "20")
        self.db.run("COMMIT")
        self.assert_nearest("tokens <#> (SELECT tokens FROM points WHERE id = 1)", source="points")

    def test_ranges(self):
        self.db.run("SET jit = off; SET gpuagg.mode = off", FLATS)
        met = "-num_nonnulls({})"
        inside = "nullif({} BETWEEN {} AND {}, false)"
        reference = "SELECT id, price, area, rooms, {} FROM flats ORDER BY 5, 1 LIMIT {}"

        def by_comparing(ranges, limit):
            return reference.format(met.format(", ".join(inside.format(*r) for r in ranges)), limit)

        wishes = [("price", 200000, 250000), ("area", 70, 90), ("rooms", 3, 4)]
        found = self.assert_searches(WISHES, reference=by_comparing(wishes, 10))
        self.assertEqual({row[-1] for row in found.rows}, {"-3", "-2"})
        chance = random.Random(self.options.seed)
        for _ in range(5):
            ranges = [
                (column, *sorted(chance.choices(range(most), k=2)))
                for column, most in (("price", 2**20), ("area", 257), ("rooms", 8))
            ]
            probe = " || ".join(
                f"range_tokens({n}, {r[1]}, {r[2]})" for n, r in enumerate(ranges, 1)
            )
            sql = reference.format(f"tokens <#> ({probe})", "ALL")
            self.assert_searches(sql, reference=by_comparing(ranges, "ALL"))
