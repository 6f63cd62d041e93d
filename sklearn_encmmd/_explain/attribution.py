"""Which columns account for the gap in the witness."""

import numpy as np
import torch

_QUANTILES = np.linspace(0, 1, 7)[1:-1]
_MAX_CATEGORIES = 64


def attribute(
    cells: np.ndarray, categorical: np.ndarray, witness: np.ndarray, in_x: np.ndarray
) -> np.ndarray:
    """Return, for each column, the share of the witness's gap that it alone predicts.

    With g(v) the mean witness of the rows whose cell falls in the same bin as v, that is
    (mean_X g − mean_Y g) / (mean_X witness − mean_Y witness). It needs no gradient, so it
    works through any encoder or pipeline, and for categories and missing cells.
    """
    weights = np.where(in_x, 1 / in_x.sum(), -1 / (~in_x).sum())
    witness = witness - witness.mean()
    gap = weights @ witness
    shares = np.zeros(cells.shape[1])
    if not gap > 0:
        return shares
    terms = torch.from_numpy(np.stack([np.ones(len(cells)), witness, weights]))
    for start in range(0, cells.shape[1], 256):
        block = slice(start, start + 256)
        bins = torch.from_numpy(_bins(cells[:, block], categorical[block]).T)
        sums = terms.new_zeros(3, len(bins), int(bins.max()) + 1)
        sums.scatter_add_(
            2, bins.expand(3, -1, -1), terms[:, None].expand(-1, len(bins), -1)
        )
        counts, totals, gaps = sums
        shares[block] = (gaps * totals / counts.clamp_min(1)).sum(1).numpy() / gap
    # Sampling error, or bins that only approximate a cell, can carry a share past its ends.
    return shares.clip(0, 1)


def _bins(cells: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Number each cell's bin; 0 is for missing cells."""
    missing = np.isnan(cells)
    edges = np.nanquantile(np.where(missing.all(0), 0, cells), _QUANTILES, axis=0)
    # A value that a quantile lands on, such as a blank pixel, gets a bin of its own.
    bins = 1 + sum((cells > edge).astype(int) + (cells >= edge) for edge in edges)
    assert isinstance(bins, np.ndarray)
    for column in np.flatnonzero(categorical):
        _, value, counts = np.unique(
            cells[:, column], return_inverse=True, return_counts=True
        )
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        # Rare categories share a bin, or a column of ids would predict everything.
        common = (counts >= 5) & (rank < _MAX_CATEGORIES)
        bins[:, column] = np.where(common, rank + 2, 1)[value]
    return np.where(missing, 0, bins)
