"""Each way and each kind of benchmarks/gauntlet once, on one table of mixed columns."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest

# The source distribution has no benchmarks.
judge = pytest.importorskip("benchmarks.gauntlet.judge")
damage = pytest.importorskip("benchmarks.gauntlet.damage")

# The other ways take turns at the plain test and at a tolerance.
QUESTIONS = {
    **dict.fromkeys(["copy", "float32", "nfd", "column-order"], "paired"),
    **dict.fromkeys(["partitioned", "categorical", "subset"], "given"),
}
CHECKS = [
    *(
        f"same/{way}/{QUESTIONS.get(way, question)}"
        for way, question in zip(judge.WAYS, cycle(["plain", "tolerance"]))
    ),
    *(f"damage/{k}/{rows}" for k, rows in zip(judge.KINDS, cycle(["half", "copy"]))),
]


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    price = pd.Series(rng.lognormal(6, 0.7, 600).round(2))
    return pd.DataFrame(
        {
            "unit_price": price.mask(rng.random(600) < 0.05),
            "pack": rng.choice([6, 12, 24], 600),
            "town": rng.choice(["Köln", "Paris, Texas", 'The "Hill"'], 600),
            "day": rng.choice(pd.date_range("2023", "2024").astype(str), 600),
        }
    )


# Every third check is quick. Reading and damage have quick tests of their own as well.
@pytest.mark.parametrize(
    "check",
    [
        pytest.param(c, marks=[pytest.mark.slow] if i % 3 else [])
        for i, c in enumerate(CHECKS)
    ],
)
def test_no_wrong_verdict(orders, check, rng, tmp_path):
    case, options = judge.make(orders, check, rng)
    # To be quick, the command is asked only where the file is all that differs.
    if case.new is case.old and "paired" not in options:
        answer = judge.ask_command(case, options, tmp_path)
    else:
        answer = judge.ask_library(case, {**options, "n_permutations": 99})
    faults = set(judge.faults(case, answer, options.get("tolerance", 0)))
    assert not faults - set(judge.BY_CHANCE), str(answer)


def test_the_command_and_the_library_agree(orders):
    assert judge.run_check("orders", orders, "damage/sentinel/half") == []


@pytest.mark.parametrize("column", ["unit_price", "pack", "town", "day"])
def test_a_second_sample_is_not_taken_for_damage(orders, column):
    assert damage.foreign(orders[column][300:], orders[column][:300]).mean() < 0.05
