"""A shop's daily orders, with a weekly rhythm, growth, and days that differ by chance."""

import numpy as np
import pandas as pd

from sklearn_encmmd._data.reading import read
from sklearn_encmmd._history.check import Check
from sklearn_encmmd._history.digest import Digest
from sklearn_encmmd._history.history import History
from sklearn_encmmd._history.stream import Stream

START = pd.Timestamp("2023-11-20")


def day(place, rng, size=150, rhythm=True):
    date = START + pd.Timedelta(days=place)
    is_weekend, growth = rhythm and date.weekday() >= 5, 1 + rhythm * place / 200
    n = rng.poisson(size * growth * (0.5 if is_weekend else 1))
    shop = rng.choice(["north", "south", "web"], n, p=rng.dirichlet([100, 60, 40]))
    level = rng.normal(3 + 0.3 * is_weekend, 0.03)
    table = pd.DataFrame({"shop": shop, "price": growth * rng.lognormal(level, 0.3, n)})
    table = table.assign(
        price=table.price.round(2), weight=rng.gamma(9, size=n).round(1)
    )
    if not rhythm:
        return table
    times = date + pd.to_timedelta(np.sort(rng.integers(8 * 3600, 20 * 3600, n)), "s")
    return table.assign(id=1000 * place + np.arange(n), time=times, year=date.year)


def history_of(tables):
    periods = np.repeat(range(len(tables)), list(map(len, tables)))
    digest = Digest.of(read(pd.concat(tables), "days"), periods, None)
    stream = Stream.of([digest], list(map(str, range(len(tables)))), None)
    return History.of(stream, np.full(len(tables), np.nan), (), looks_back=True)


def check(tables, alpha=0.05):
    return Check.of(history_of(tables), alpha)
