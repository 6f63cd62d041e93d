"""Calibrate the evidence by simulation, so that false alarms are as rare as was asked.

Without a change, each score's ranks are independent and uniform. Only how the scores go
together is unknown, and rows drawn from the baseline show that.
"""

import numpy as np
import torch

from .martingale import PAYOFFS, count_below

MIN_ROWS = 200  # fewer do not show how the scores go together
MAX_ROWS = 4096

_STREAMS = 400
_LONGEST = 400  # longer runs are extrapolated
# Wealth takes some rows to build up, which flatters short runs. In long simulations the
# gain falls by up to this factor from `_LONGEST` on, about as one over the root of the length.
_FALL = 1.25
_MARGIN = 1.15  # for the error of the simulation, which is about 6%


def evidence_gain(
    cells: np.ndarray, run_length: float, rng: np.random.Generator
) -> float:
    """Return the factor by which evidence must be multiplied, to be judged at `run_length`."""
    if len(cells) < MIN_ROWS:
        return 1.0
    length = min(run_length, _LONGEST)
    n_rows = round(2 * _MARGIN * length) + 20
    peaks = _simulate(cells, n_rows, rng)
    # Bisect for the threshold. It is at most `length`, which is safe with no simulation.
    low, high = 1e-3, length
    for _ in range(30):
        middle = (low * high) ** 0.5
        # Streams with no alarm count towards the rows watched, and not the alarms.
        alarms = np.sum(peaks[-1] >= middle)
        watched = np.sum(peaks < middle) + alarms
        if watched >= _MARGIN * length * alarms:
            high = middle
        else:
            low = middle
    fall = _FALL - (_FALL - 1) * (length / run_length) ** 0.5
    return float(length / high / fall)


def _simulate(cells: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the largest evidence so far, shape (rows, streams)."""
    shares = count_below(cells.astype(int)) * (len(PAYOFFS) / len(cells))
    scores = np.arange(cells.shape[1])
    low = shares[scores, cells]
    widths = shares[scores, cells.astype(int) + 1] - low
    payoffs = torch.from_numpy(PAYOFFS).float()
    wealth = payoffs.new_zeros(_STREAMS * len(scores), payoffs.shape[1])
    drawn, ones = torch.empty_like(wealth), payoffs.new_ones(payoffs.shape[1])
    evidence = np.empty((n_rows, _STREAMS))
    for step in evidence:
        rows = rng.integers(len(cells), size=_STREAMS)
        ranks = (low[rows] + rng.random((_STREAMS, 1)) * widths[rows]).astype(int)
        places = torch.from_numpy(ranks.ravel().clip(max=len(payoffs) - 1))
        wealth.add_(0.5).mul_(torch.index_select(payoffs, 0, places, out=drawn))
        step[:] = (wealth @ ones).view(_STREAMS, -1).amax(1).numpy()
    return np.maximum.accumulate(evidence) / (len(scores) * payoffs.shape[1])
