"""The similarity workload: tables of names, and misspelt probes for each."""

import argparse
import itertools
import lzma
import random
import string
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.loading import literal, row_count, run_in_parallel, split
from test.harness.cluster import Cluster
from test.harness.session import Session

# Trigrams follow the database's locale, and under C no letter outside ASCII is part of a word.
DATABASE = "names"
MOST_PROBES = 10_000
GENERATED_ROWS = 200_000

# With the three kinds of index, and one more for each codec.
BYTES_PER_NAME, BYTES_PER_PAIR = 400, 700


@dataclass(frozen=True)
class Table:
    """Its one column is `name`. The probes are also in a table, as `q`."""

    name: str
    rows: int
    probes: list[str]

    @property
    def probe_table(self) -> str:
        return f"{self.name}_probes"


def read_lines(file: str) -> list[str]:
    try:
        data = Path(file).read_bytes()
        data = lzma.decompress(data) if file.endswith(".xz") else data
        lines = [line.decode() for line in data.splitlines() if line]
    except (OSError, lzma.LZMAError, UnicodeDecodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {file}: {error}") from error
    if not lines:
        raise argparse.ArgumentTypeError(f"{file} is empty")
    return lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--names", type=read_lines, metavar="FILE",
        help="a name on each line, plain or .xz (default: generated)")  # fmt: skip
    add("--probes", type=read_lines, metavar="FILE",
        help="misspelt names, the same way (default: rows with one letter changed)")  # fmt: skip
    add("--name-rows", type=row_count, metavar="ROWS",
        help=f"default: all of --names, or else {GENERATED_ROWS:,}")  # fmt: skip


def name_rows(args: argparse.Namespace) -> int:
    return int(args.name_rows or (len(args.names) if args.names else GENERATED_ROWS))


def data_bytes(args: argparse.Namespace) -> int:
    return name_rows(args) * BYTES_PER_NAME


def generate(count: int) -> list[str]:
    """Distinct names of one to three words, whose syllables are as skewed as a language's."""
    chance = random.Random(count)
    onsets = ["", *"knstmrlhdbgcpywfjvz", "sh", "ch", "st", "tr", "br", "th"]
    plain = ["".join(parts) for parts in itertools.product(onsets, "aioeu", ["", *"nrslt"])]
    accented = ["".join(parts) for parts in itertools.product(onsets, "éōüáå")]
    cyrillic = ["".join(parts) for parts in itertools.product("кнстмрлвдб", "аоеиу")]
    chance.shuffle(plain)
    plain.sort(key=len)
    scripts = [plain, plain[:100] + accented, cyrillic]
    weights = [list(itertools.accumulate(1 / (n + 10) for n in range(len(s)))) for s in scripts]
    names: dict[str, None] = {}
    while len(names) < count:
        (script,) = chance.choices(range(len(scripts)), [80, 15, 5])
        words = (
            chance.choices(scripts[script], cum_weights=weights[script], k=chance.randint(2, 5))
            for _ in range(chance.choice([1, 1, 1, 1, 2, 2, 3]))
        )
        names[" ".join("".join(word).capitalize() for word in words)] = None
    return list(names)


def misspell(names: list[str]) -> list[str]:
    """Changes one letter of each."""
    chance = random.Random(len(names))
    places = [chance.randrange(len(name)) for name in names]
    return [
        name[:at] + chance.choice(string.ascii_lowercase) + name[at + 1 :]
        for name, at in zip(names, places, strict=True)
    ]


def connect(cluster: Cluster) -> Session:
    session = cluster.connect(DATABASE)
    session.set({"gpuagg.mode": "off"})
    return session


def copy_in(cluster: Cluster, session: Session, target: str, values: list[str]) -> None:
    file = cluster.home / "names.csv"
    file.write_bytes("".join('"' + value.replace('"', '""') + '"\n' for value in values).encode())
    file.chmod(0o644)
    session.run(f"COPY {target} FROM {literal(file)} (FORMAT csv)")
    file.unlink()


def finish(cluster: Cluster, session: Session, name: str, probes: list[str] | None) -> Table:
    session.run(f"VACUUM ANALYZE {name}")
    rows = int(session.value(f"SELECT count(*) FROM {name}"))
    if not probes:
        count = min(rows // 10 + 1, MOST_PROBES)
        sample = session.rows(f"SELECT name FROM {name} ORDER BY hashtext(name), 1 LIMIT {count}")
        probes = misspell([str(value) for (value,) in sample])
    table = Table(name, rows, probes)
    session.run(f"CREATE TABLE {table.probe_table} (id serial PRIMARY KEY, q text)")
    copy_in(cluster, session, f"{table.probe_table} (q)", probes)
    session.run(f"VACUUM ANALYZE {table.probe_table}")
    return table


def load(cluster: Cluster, args: argparse.Namespace) -> Table:
    """Makes the database, and the table `names`. Sorted rows would flatter delta coding."""
    rows = name_rows(args)
    with cluster.connect() as session:
        session.run(f"CREATE DATABASE {DATABASE} TEMPLATE template0 LOCALE 'C.UTF-8'")
    with cluster.connect(DATABASE) as session:
        session.run("CREATE EXTENSION gpuagg_trgm CASCADE", "SET gpuagg.mode = off")
        session.run("CREATE TEMP TABLE given (name text)")
        copy_in(cluster, session, "given", args.names or generate(rows))
        session.run(f"CREATE TABLE names AS TABLE given ORDER BY md5(name) LIMIT {rows}")
        table = finish(cluster, session, "names", args.probes)
    print(
        f"\n{table.rows:,} {'given' if args.names else 'generated'} names, "
        f"{len(table.probes):,} {'given' if args.probes else 'generated'} probes"
    )
    return table


def write_pairs(source: Path, target: Path, part: range) -> None:
    """Both files are in COPY's text format."""
    names, chance = source.read_bytes().splitlines(), random.Random(part.start)
    with target.open("wb") as file:
        file.writelines(b"%b %b\n" % tuple(chance.choices(names, k=2)) for _ in part)
    target.chmod(0o644)


def load_pairs(cluster: Cluster, rows: int) -> Table:
    """Makes the table `pairs`, each row of which is two of the names."""
    source = cluster.home / "names.txt"
    parts = {cluster.home / f"pairs{part.start}.txt": part for part in split(rows)}
    with connect(cluster) as session:
        session.run(f"COPY names TO {literal(source)}", "CREATE TABLE pairs (name text)")
        with ProcessPoolExecutor(len(parts)) as pool:
            list(pool.map(write_pairs, itertools.repeat(source), parts, parts.values()))
        run_in_parallel(cluster, [f"COPY pairs FROM {literal(file)}" for file in parts], DATABASE)
        for file in [source, *parts]:
            file.unlink()
        return finish(cluster, session, "pairs", None)
