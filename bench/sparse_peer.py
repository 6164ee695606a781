"""The self-join's peer: sparse_dot_topn's product of a trigram matrix with its transpose."""

import importlib
import sys
from pathlib import Path
from typing import Any

from bench.names import Table
from bench.report import Figures
from bench.searches import scan_in_parts
from bench.timing import wall_time
from test.harness.cluster import Cluster
from test.harness.install import CORES

TOP_N = 100
BUDGET_MS = 6000
TRIAL_SHARE = 200


def trigram_matrix(cluster: Cluster, table: Table, numpy: Any, sparse: Any) -> Any:
    """Each row has unit length."""

    def queries(share: str) -> list[str]:
        return [
            "SELECT string_agg(cardinality(t)::text, ' '), "
            "string_agg(array_to_string(t, ' '), ' ') "
            "FROM (SELECT ARRAY(SELECT hashtext(unnest(show_trgm(name)))) t "
            f"FROM {share} s OFFSET 0) sets"
        ]

    (parts,) = scan_in_parts(cluster, table, queries)
    sizes, hashes = (
        numpy.fromstring(" ".join(filter(None, texts)), "int32", sep=" ")
        for texts in zip(*parts, strict=True)
    )
    columns = numpy.unique(hashes, return_inverse=True)[1]
    weights = numpy.repeat(numpy.maximum(sizes, 1) ** -0.5, sizes).astype("float32")
    return sparse.csr_matrix((weights, columns, numpy.append(0, sizes.cumsum())))


def time(cluster: Cluster, table: Table, folder: Path, threshold: float) -> Figures:
    """Times the product alone, for as many of the rows as the budget allows, against all.

    It gives cosines, which are no less than similarities, so its pairs are then filtered.
    """
    sys.path.insert(0, str(folder))
    numpy, sparse, peer = map(importlib.import_module, ["numpy", "scipy.sparse", "sparse_dot_topn"])
    matrix = trigram_matrix(cluster, table, numpy, sparse)
    turned, sizes, rows = matrix.T.tocsr(), numpy.diff(matrix.indptr), matrix.shape[0]

    def multiply(count: int) -> tuple[float, Any]:
        first, least = matrix[:count], threshold - 1e-4
        return wall_time(
            lambda: peer.sp_matmul_topn(first, turned, TOP_N, threshold=least, n_threads=CORES)
        )

    count = rows // TRIAL_SHARE + 1
    count = min(max(int(count * BUDGET_MS / multiply(count)[0]), count), rows)
    ms, product = multiply(count)
    found = sparse.triu(product, 1)
    a, b = sizes[found.row], sizes[found.col]
    shared = numpy.rint(found.data * numpy.sqrt(a * b))
    facts = {
        "s": ms / 1000,
        "pairs": int((shared / (a + b - shared) >= threshold).sum()),
        "% of rows": 100 * count / rows,
        "s for all, at that rate": ms / 1000 * rows / count,
    }
    return {f"sparse_dot_topn, top {TOP_N}, {CORES} threads": facts}
