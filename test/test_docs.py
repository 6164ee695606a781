"""Runs the SQL in the docs through psql, and checks the reference against the extension."""

import re

from test.harness.case import ClusterTest
from test.harness.install import ROOT, check, run

PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}

# A block of SQL, and the block after it if that shows what it prints.
EXAMPLE = re.compile(r"```sql\n(.*?)```\n(?:\n```\n(.*?)```)?", re.DOTALL)

# test_similarity_examples.py runs this one, and checks its answers.
TESTED_ELSEWHERE = "match-counting.md"

NAMES = (
    "SELECT i id, 'firm ' || md5(i::text) AS name, NULL::int firm FROM generate_series(1, 300) i"
)

# What a page takes for granted.
GIVEN = {
    "README.md": f"""CREATE TABLE people AS {NAMES};
        CREATE TABLE sales AS SELECT i % 3 region, i amount FROM generate_series(1, 200000) i""",
    "fuzzy-joins.md": f"""CREATE EXTENSION gpuagg_trgm CASCADE;
        CREATE TABLE firms AS {NAMES}; CREATE TABLE typed AS {NAMES} LIMIT 30""",
}


class Docs(ClusterTest):
    server_settings = {"session_preload_libraries": ""}

    def run_page(self, name, examples):
        """In one session of a new database, as a reader would."""
        self.db.run("DROP DATABASE IF EXISTS reader", "CREATE DATABASE reader TEMPLATE template0")
        command = [self.cluster.installation.program("psql"), "-X", "-v", "ON_ERROR_STOP=1"]
        script = self.cluster.home / "page.sql"
        script.write_text(
            "\\echo ====\n".join([f"{GIVEN.get(name, '')};\n", *(sql for sql, _ in examples)])
        )
        printed = check(run([*command, "-d", "reader", "-f", script], self.cluster.env()))
        for (sql, shown), output in zip(examples, printed.split("====\n")[1:], strict=True):
            for line in shown.splitlines():
                self.assertIn(line.strip(), output, sql)

    def test_examples(self):
        for name, text in PAGES.items():
            if (examples := EXAMPLE.findall(text)) and name != TESTED_ELSEWHERE:
                with self.subTest(name):
                    self.run_page(name, examples)
        self.assertGreater(min(self.stats()["queries"], self.stats()["searches"]), 0)

    def test_reference_has_every_setting_and_column(self):
        self.db.run("LOAD 'gpuagg'")
        names = self.db.rows(
            """SELECT name FROM pg_settings WHERE name LIKE 'gpuagg.%'
            UNION SELECT attname FROM pg_attribute
                WHERE attrelid IN ('gpuagg_stats'::regclass, 'gpuagg_resident'::regclass)
            UNION SELECT unnest(proargnames) FROM pg_proc WHERE proname = 'gpuagg_status'"""
        )
        self.assertGreater(len(names), 30)
        self.assertEqual(
            [name for (name,) in names if f"`{name}`" not in PAGES["reference.md"]], []
        )

    def test_links_lead_somewhere(self):
        for name, text in PAGES.items():
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
                folder = ROOT if name == "README.md" else ROOT / "docs"
                headings = re.findall(r"(?m)^#+ (.*)", (folder / (path or name)).read_text())
                anchors = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                self.assertIn(anchor, ["", *anchors], f"{name} links to {path}")
