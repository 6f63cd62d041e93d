"""Conformal test martingales over several scores, in bounded memory.

Each score of a new row is ranked among the calibration rows and all earlier new rows,
with ties broken at random. If the rows are exchangeable, one score's ranks are exactly
independent and uniform (Vovk), however few the calibration rows. Scores are rounded to
fixed cells, so that ranking needs only counts.

Against those ranks we start a bet at every row, in case the change comes there. Each
bet's payoff has mean 1 under uniform ranks, so a score's total wealth is unlikely ever to
be large (Ville's and Doob's inequalities). The scores share alpha by a union bound.
"""

from dataclasses import dataclass

import numpy as np

_CELLS = 128
_STEPS = 1000  # payoffs are constant on this many equal parts of [0, 1]
_HORIZON = 100  # half of a finite stake goes on a change within this many rows
_CAP = 1e100  # on a bet's wealth, which would otherwise overflow
_BLOCK = 32  # rows that are ranked at once
_IS_BELOW = np.triu(np.ones((_CELLS, _CELLS + 1), int), 1)


def _payoffs() -> np.ndarray:
    """Return densities on [0, 1], shape (steps, bets): what ranks look like after a change."""
    ranks = (np.arange(_STEPS) + 0.5) / _STEPS
    bets = []
    # A share of the rows moves into a tail; a negative share empties the tail instead.
    for width, share in [
        *[(0.005, 0.1), (0.01, 0.7), (0.03, 0.1), (0.04, 0.4), (0.07, 0.9)],
        *[(0.1, 0.15), (0.2, 0.5), (0.25, 0.9), (0.4, 0.25)],
    ]:
        tail = np.exp(-((ranks / width) ** 2))
        bets.append(1 - share + share * tail / tail.mean())
    bets += [1 - 0.9 * np.exp(-((ranks / width) ** 4)) for width in (0.07, 0.2)]
    both = np.array([*bets, *(bet[::-1] for bet in bets)]).T
    return np.ascontiguousarray(both / both.mean(axis=0))


PAYOFFS = _payoffs()


@dataclass(frozen=True)
class Cells:
    """For each score, the edges that round it to a cell."""

    edges: np.ndarray  # (scores, cells - 1)

    @classmethod
    def learn(cls, scores: np.ndarray) -> "Cells":
        """Cut at quantiles, more finely in the tails, and never at a value itself.

        A repeated value on an edge could be rounded to either side, depending on the size
        of the batch that it came in.
        """
        edges = np.empty((scores.shape[1], _CELLS - 1))
        shares = np.sin(np.linspace(0, np.pi / 2, _CELLS - 1)) ** 2
        for cuts, values in zip(edges, np.sort(scores.T.astype(float)), strict=True):
            reach = np.subtract(*np.quantile(values, [0.9, 0.1])) or np.ptp(values)
            # Scores are of order one and made in float32, so closer ones count as equal.
            margin = 1e-4 * reach + 1e-5 * max(1, abs(np.median(values)))
            padded = np.r_[values[0] - 3 * margin, values, values[-1] + 3 * margin]
            gaps = np.flatnonzero(np.diff(padded) > margin)
            places = np.searchsorted(gaps, shares * len(values)).clip(max=len(gaps) - 1)
            low, high = padded[gaps[places]], padded[gaps[places] + 1]
            # The midpoint of a gap could itself be a value of discrete data.
            cuts[:] = low + 0.382 * (high - low)
        return cls(edges)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if len(scores) <= 8:  # For so few rows, this beats a search for each score.
            return (scores[:, :, None] > self.edges).sum(axis=2)
        return np.transpose(list(map(np.searchsorted, self.edges, scores.T)))


@dataclass(frozen=True)
class Martingale:
    """The state after some rows. Advancing returns a new one."""

    below: np.ndarray  # (scores, cells + 1): how many rows so far fell below each cell
    wealth: np.ndarray  # (scores, bets)
    n_rows: int = 0

    @classmethod
    def start(cls, cells: np.ndarray) -> "Martingale":
        return cls(count_below(cells), np.zeros((cells.shape[1], PAYOFFS.shape[1])))

    def advance(
        self, cells: np.ndarray, ties: np.ndarray, endless: bool
    ) -> tuple["Martingale", np.ndarray]:
        """Return the new state, and each score's evidence after each row.

        The stakes sum to 1, so the largest evidence ever passes 1 / alpha with a chance
        of at most alpha. If `endless`, each row's stake is 1/2, so by row t the evidence
        has passed A with a chance of at most t / 2A, and takes at least A rows on average.
        """
        below, wealth = self.below, self.wealth.copy()
        ages = _HORIZON + self.n_rows + np.arange(len(cells), dtype=float)
        stakes = np.full(len(cells), 0.5) if endless else _HORIZON / (ages * (ages + 1))
        totals, ones = np.empty(cells.shape), np.ones(wealth.shape[1])
        for start in range(0, len(cells), _BLOCK):
            block = slice(start, start + _BLOCK)
            ranks = _ranks(below, cells[block], ties[block])
            below = below + count_below(cells[block])
            payoffs = PAYOFFS.take((ranks * _STEPS).astype(int), axis=0, mode="clip")
            for stake, payoff, total in zip(
                stakes[block], payoffs, totals[block], strict=True
            ):
                wealth += stake
                wealth *= payoff
                np.minimum(wealth, _CAP, out=wealth)
                np.dot(wealth, ones, out=total)
        return Martingale(below, wealth, self.n_rows + len(cells)), totals / wealth.size


def count_below(cells: np.ndarray) -> np.ndarray:
    """Count, for each score, the rows below each cell; the last count is of all."""
    if len(cells) == 1:
        return _IS_BELOW.take(cells[0], axis=0)
    shape = (cells.shape[1], _CELLS + 1)
    places = cells + 1 + shape[1] * np.arange(shape[0])
    counts = np.bincount(places.ravel(), minlength=shape[0] * shape[1])
    return counts.reshape(shape).cumsum(1)


def _ranks(below: np.ndarray, cells: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Rank each row, from 0 to 1, among the counted rows and the block up to itself."""
    places = cells + np.arange(0, below.size, below.shape[1])
    low, high = below.take(places), below.take(places + 1) + 1
    if len(cells) > 1:
        small, is_earlier = cells.astype(np.uint8), np.tri(len(cells), k=-1, dtype=bool)
        # The other rows are put beyond the last cell.
        earlier = np.where(is_earlier[:, :, None], small, np.uint8(_CELLS))
        low += (earlier < small[:, None]).sum(1, dtype=np.uint8)
        high += (earlier <= small[:, None]).sum(1, dtype=np.uint8)
    counts = below[0, -1] + np.arange(1, len(cells) + 1)
    return (low + ties[:, None] * (high - low)) / counts[:, None]
