"""Running the command in the tests' own process, and a table to give it."""

import contextlib
import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from sklearn_encmmd._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)


def encmmd(*args):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def compare(*args):
    return encmmd("compare", *args)


def orders(seed, n=60, price=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": (price * rng.lognormal(3, 0.4, n)).round(2),
            "items": rng.integers(1, 40, n).astype(float),
            "town": rng.choice(["Köln", "Paris, Texas", 'The "Hill"'], n),
            "day": pd.to_datetime(rng.integers(19_000, 19_400, n), unit="D"),
            "paid": rng.random(n) < 0.7,
        }
    )
    return table.assign(items=table["items"].mask(rng.random(n) < 0.15))
