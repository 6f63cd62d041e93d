"""The findings of tables: one for each cause, of the right kind, and none without one."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_encmmd import ViewMMDTest, explain_difference
from sklearn_encmmd._engine.splits import draw_splits
from sklearn_encmmd._explain import tabular
from sklearn_encmmd._explain.causes.fits import exact_fit
from sklearn_encmmd._explain.causes.rules import Rules
from sklearn_encmmd._explain.causes.sheet import Sheet
from sklearn_encmmd._explain.causes.signals import Scanned, binned
from sklearn_encmmd._explain.finding import Scatter
from sklearn_encmmd._run.runner import answer

from ..oracles import assert_level, simulate


def parcels(rng, n=1000):
    carrier = rng.choice(["AA", "B6", "EV", "UA"], n)
    distance = (rng.gamma(4, 200, n) * np.where(carrier == "EV", 0.5, 1)).round()
    return pd.DataFrame(
        {
            "carrier": carrier,
            "depot": rng.choice(["east", "north", "south"], n),
            "distance": distance,
            "minutes": (distance / 8 + rng.normal(20, 8, n)).round(1),
            "weight": rng.lognormal(1, 0.6, n).round(2),
            "celsius": rng.normal(10, 4, n).round(1),
            "sent": pd.to_datetime(rng.integers(365, size=n), unit="D"),
        }
    )


def ungated(X, Y, seed=0, n_permutations=199, **options):
    """Explain as if the test had rejected, so that the scan alone must keep the level."""
    verdict = SimpleNamespace(reject=True, alpha=0.05, pvalue=0.0)
    return answer(
        lambda run: tabular.explain_table(run, verdict),
        [X, Y],
        ViewMMDTest("means", n_permutations=n_permutations),
        random_state=seed,
        mind_overlap=True,
        **options,
    )


def some(Y, share):
    return np.arange(len(Y)) % 100 < 100 * share


def put(column, value, where=lambda Y: some(Y, 1)):
    return lambda Y: Y.assign(**{column: Y[column].mask(where(Y), value(Y))})


def blank(Y):
    return Y.mask(np.outer(some(Y, 0.1), Y.columns.isin(["weight", "celsius"])))


def is_east(Y):
    return Y.depot == "east"


CAUSES = [
    ("missing", "weight and celsius missing together: 0% -> 10.0%", blank),
    (
        "missing",
        "weight missing where depot = 'east': 0% ->",
        put("weight", lambda Y: np.nan, is_east),
    ),
    (
        "scaled",
        "distance multiplied by about 1.",
        put("distance", lambda Y: Y.distance * 1.609),
    ),
    (
        "scaled",
        "weight multiplied by about 1000 where depot = 'east'",
        put("weight", lambda Y: Y.weight * 1000, is_east),
    ),
    (
        "scaled",
        "weight multiplied by 100 in about ",
        put("weight", lambda Y: Y.weight * 100, lambda Y: some(Y, 0.04)),
    ),
    (
        "scaled",
        "distance and minutes divided by about 100; ",
        lambda Y: Y.assign(minutes=Y.minutes / 100, distance=Y.distance / 100),
    ),
    (
        "shifted",
        "celsius shifted up by about ",
        put("celsius", lambda Y: Y.celsius + 3),
    ),
    (
        "shifted",
        "sent shifted up by about ",
        put("sent", lambda Y: Y.sent + pd.Timedelta(days=90)),
    ),
    (
        "spread",
        "celsius spread about 1.",
        put("celsius", lambda Y: (1.6 * Y.celsius - 6).round(1)),
    ),
    (
        "stuck",
        "weight stuck at 2.5: ",
        put("weight", lambda Y: 2.5, lambda Y: some(Y, 0.08)),
    ),
    ("stuck", "depot stuck at 'north': ", put("depot", lambda Y: "north")),
    (
        "sentinel",
        "celsius is the outlying value -999: 0% -> 3.0%",
        put("celsius", lambda Y: -999, lambda Y: some(Y, 0.03)),
    ),
    (
        "rounded",
        "weight rounded to multiples of 1: ",
        put("weight", lambda Y: Y.weight.round()),
    ),
    (
        "capped",
        "distance capped at 1200: ",
        put("distance", lambda Y: Y.distance.clip(upper=1200)),
    ),
    ("cut off", "weight cut off; above ", lambda Y: Y[Y.weight < 5]),
    (
        "new level",
        "depot has the new level 'west': 0% -> 5.0%",
        put("depot", lambda Y: "west", lambda Y: some(Y, 0.05)),
    ),
    (
        "renamed",
        "depot has 'East' in place of 'east': ",
        put("depot", lambda Y: "East", is_east),
    ),
    (
        "lost level",
        "carrier has lost the level 'EV' (and ",
        lambda Y: Y[Y.carrier != "EV"],
    ),
    ("mix", "carrier is 'EV' (and ", lambda Y: Y[(Y.carrier == "EV") | some(Y, 0.3)]),
    (
        "mix",
        "rows where depot = 'east' and celsius > ",
        lambda Y: Y[~is_east(Y) | (Y.celsius <= 10)],
    ),
    ("link", " no longer goes with ", put("minutes", lambda Y: np.roll(Y.minutes, 1))),
    (
        "duplicated",
        "rows that have an exact copy: 0% -> 20.0%",
        lambda Y: pd.concat([Y[:900], Y[:100]]),
    ),
]


@pytest.mark.parametrize(
    ("kind", "words", "damage"), CAUSES, ids=[c[1] for c in CAUSES]
)
def test_one_cause_gets_one_finding_that_names_it(kind, words, damage, rng):
    found = ungated(parcels(rng), damage(parcels(rng)), groups=False).findings
    # One scan in twenty may flag an unchanged column, though seldom as clearly as this.
    (finding,) = (each for each in found if each.adjusted_pvalue <= 0.01)
    assert finding.kind == kind
    assert words in finding.summary
    assert finding._chart is not None


def test_three_causes_come_largest_first_with_their_own_rows(rng):
    X, Y = parcels(rng), blank(parcels(rng))
    Y.loc[[5, 17, *range(920, 950)], "depot"] = "west"
    Y["distance"] *= 1.609
    found = explain_difference(X, Y, random_state=0)
    scaled, missing, new = found.findings
    assert [f.columns for f in found.findings] == [
        ("distance",),
        ("weight", "celsius"),
        ("depot",),
    ]
    assert_array_equal(missing.rows_y, np.flatnonzero(Y.weight.isna()))
    assert_array_equal(new.rows_y, np.flatnonzero(Y.depot == "west"))
    assert (new.share_x, new.share_y, len(new.rows_x)) == (0, 0.032, 0)
    assert scaled.rows_y[0] in (Y.distance.argmax(), Y.distance.argmin())
    assert scaled.share_x == len(scaled.rows_x) / len(X)
    summaries = {column.name: column.summary for column in found.columns}
    assert summaries["distance"].startswith("median ")
    assert scaled.summary.split(";")[0] in repr(found)


def test_a_shuffled_column_gets_one_segment_and_a_scatter_plot(rng):
    X, Y = parcels(rng), parcels(rng)
    found = ungated(X, Y.assign(minutes=np.roll(Y.minutes, 1)))
    (finding,), (_,) = found.findings, found.segments
    assert isinstance(finding._chart, Scatter)
    assert set(finding._chart.names) == set(finding.columns) == {"distance", "minutes"}
    assert (
        f"rank correlation {stats.spearmanr(X.distance, X.minutes)[0]:.2f} ->"
        in finding.summary
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ([5000], [5001], "price shifted up by 1; new values: 0% -> 100.0%"),
        ([2500, 5000], [2499.99, 4999.99], "price shifted down by 0.01; "),
        ([20, 35, 90], [2000, 3500, 9000], "price multiplied by 100; "),
    ],
)
def test_repeated_values_give_the_exact_change(old, new, words, rng):
    X, Y = (parcels(rng, 200).assign(price=rng.choice(v, 200)) for v in (old, new))
    assert ungated(X, Y).findings[0].summary.startswith(words)


def test_a_wider_spread_is_summarised_by_its_width(rng):
    X, Y = rng.normal(10, 1, (2, 1000, 2))
    (first, _) = ungated(X, (Y - 10) * [1.5, 1] + 10).columns
    assert first.summary.startswith("middle half ")


@pytest.mark.parametrize("way", ["shared rows", "given", "paired", "a part"])
def test_rows_are_the_callers_however_few_are_scanned(way, rng, monkeypatch):
    X, Y = parcels(rng), parcels(rng)
    options = {"given": {"given": "depot"}, "paired": {"paired": True}}.get(way, {})
    if way in ("shared rows", "paired"):
        Y = X.copy()
    if way == "a part":
        monkeypatch.setattr(tabular, "_MAX_ROWS", 1000)
    damaged = np.sort(rng.choice(1000, 100, replace=False))
    Y.loc[damaged, "weight"] = -1.0
    (finding,) = ungated(X, Y, **options).findings
    assert (finding.kind, finding.share_x) == ("sentinel", 0)
    assert set(finding.rows_y) <= set(damaged)
    assert finding.share_y == pytest.approx(
        0.1, abs=0.03 * (way in ("given", "a part"))
    )


def test_scores_and_pvalues_agree_with_scipy_and_a_plain_step_down(rng):
    X, Y = parcels(rng, 100), parcels(rng, 100)
    Y["celsius"] += 4

    def scan(run):
        comparison = binned(run)
        sheet = Sheet.of(run.everything, run, run, comparison, 200)
        family = Rules.of(sheet, run.pool).family(comparison)
        design, rng = comparison.permuted, np.random.default_rng(0)
        splits = design.contrasts(draw_splits(design, 2000, rng), torch.device("cpu"))
        scanned = Scanned.of(comparison, [family], 0.05, 0.0)
        return sheet, scanned.best(family), family.score(splits), scanned.events[family]

    sheet, signals, null, (scores, pvalues) = answer(
        scan, [X, Y], ViewMMDTest("means"), random_state=0
    )
    for signal in signals:
        table = stats.contingency.crosstab(sheet.in_y, signal.read(frozenset())).count
        expected = stats.chi2_contingency(table, correction=False)[0]
        penalty = 3 if len(signal.columns) == 1 else 8
        assert signal.score == pytest.approx(expected - penalty, abs=1e-3)
    order = np.argsort(scores)
    largest = np.maximum.accumulate(null.numpy()[:, order], 1)
    plain = np.maximum.accumulate((largest >= scores[order] - 1e-4).mean(0)[::-1])[::-1]
    is_small = plain < 0.3
    assert is_small.sum() > 10
    assert_allclose(pvalues[order][is_small], plain[is_small], atol=0.04)


CELLS = st.sampled_from([0.0, 1.0, -1.0, 2.5, 1e300, -1e300, 1e-300, np.nan])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(CELLS, CELLS, st.sampled_from([0.1, 0.5, 1])), max_size=3),
    st.integers(0, 99),
)
def test_any_damage_gives_findings_that_hold_together(damages, seed):
    rng = np.random.default_rng(seed)
    X, Y = parcels(rng, 60), parcels(rng, 150)
    for column, (old, new, share) in zip(
        ["weight", "minutes", "distance"], damages, strict=False
    ):
        X[column] = X[column].mask(rng.random(60) < rng.choice([0, 0.5, 1]), old)
        Y[column] = Y[column].mask(rng.random(150) < share, new)
    found = ungated(X, Y, groups=False)
    sizes = [abs(f.share_y - f.share_x) for f in found.findings]
    assert sizes == sorted(sizes, reverse=True)
    for f in found.findings:
        assert (len(f.rows_x) / 60, len(f.rows_y) / 150) == (f.share_x, f.share_y)
        assert f.adjusted_pvalue <= 0.05
    flagged = any(column.adjusted_pvalue <= 0.05 for column in found.columns)
    assert found.findings or not flagged


@pytest.mark.slow
@pytest.mark.parametrize("design", ["rows", "groups"])
def test_the_scan_keeps_its_level_without_the_tests_help(design):
    def trial(rng, seed):
        X, Y = (parcels(rng, n).drop(columns=["sent", "depot"]) for n in (120, 240))
        groups = False
        if design == "groups":
            groups = [np.arange(120) // 4, 30 + np.arange(240) // 4]
            X, Y = (
                t.assign(celsius=t.celsius[::4].repeat(4).to_numpy()) for t in (X, Y)
            )
        found = ungated(X, Y, seed, 99, groups=groups)
        return min((f.adjusted_pvalue for f in found.findings), default=1.0)

    assert_level(simulate(trial, 200))


def test_a_small_shift_of_equally_common_values_has_its_own_amount():
    x, y = np.sort(np.random.default_rng(0).integers(2000, size=(2, 20_000))).astype(
        float
    )
    fit = exact_fit(x, y + 0.01, has_zero=True)
    assert (fit.kind, fit.amount) == ("shifted", pytest.approx(0.01))
