"""What each period's measures should have been, going by the other periods.

Every forecast is a median, so an earlier fault does not make its neighbours look odd.
"""

import numpy as np

_WINDOWS = 21, 5, 1  # how many periods set the level; the first that is best is taken
_SEASONS = 8  # how many periods of the same weekday set its effect


def surprises(values: np.ndarray, times: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Take (periods, measures), and return each value less its forecast.

    Each measure gets the window that forecasts it best, with or without an effect of the
    `phases`, such as weekdays. A missing value has no surprise.
    """
    is_missing = np.isnan(values)
    values = np.where(is_missing, np.nanmedian(values, 0), values)
    values = values - np.outer(times - np.median(times), _slopes(values, times))
    values = (values - np.median(values, 0)).astype(np.float32)
    nearest = [neighbours(times, period) for period in range(len(times))]

    def less_level(values: np.ndarray, window: int) -> np.ndarray:
        return values - np.array([_median(values[rows[:window]]) for rows in nearest])

    plain = [less_level(values, window) for window in _WINDOWS]
    effects, by_phase = np.zeros_like(values), plain[0].copy()
    for period, rows in enumerate(nearest):
        if len(alike := rows[phases[rows] == phases[period]][:_SEASONS]):
            effects[period] = _median(plain[0][alike])
            # Where busy and quiet phases are as many, the median of them all is no level.
            by_phase[period] = values[period] - _median(values[alike])
    seasonal = [
        *(less_level(values - effects, window) for window in _WINDOWS),
        by_phase,
    ]
    errors = np.array([*plain, *seasonal]) * ~is_missing
    best = np.abs(errors).sum(1).argmin(0)
    return np.where(is_missing, np.nan, errors[best, :, np.arange(len(best))].T)


def neighbours(times: np.ndarray, period: int) -> np.ndarray:
    """List the other periods: the earlier ones, the latest first, and then the later.

    An old period is thus forecast from one side, as a new one has to be.
    """
    order = times.argsort(kind="stable")
    place = (order == period).argmax()
    return np.append(order[:place][::-1], order[place + 1 :])


def _slopes(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Take the median slope between periods that are half of the history apart."""
    order, half = times.argsort(kind="stable"), len(times) // 2
    early, late = order[:half], order[-half:]
    spans = np.maximum(times[late] - times[early], 1)
    return np.median((values[late] - values[early]) / spans[:, None], 0)


def _median(values: np.ndarray) -> np.ndarray:
    """For so few rows, sorting is several times as quick as `numpy.median`."""
    ordered = np.sort(values, 0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
