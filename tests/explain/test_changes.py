"""What an explanation says about the columns and segments of a table."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sklearn_encmmd import ViewMMDTest, explain_difference
from sklearn_encmmd._data.kinds import ColumnType
from sklearn_encmmd._explain.columns import measure
from sklearn_encmmd._explain.table import Heading

from ..oracles import assert_level, make, simulate
from .test_findings import ungated


def parcels(rng, n=600):
    distance = rng.gamma(4, 200, n).round()
    return pd.DataFrame(
        {
            "carrier": rng.choice(["AA", "B6", "EV", "UA"], n),
            "distance": distance,
            "minutes": (distance / 8 + rng.normal(20, 8, n)).round(1),
            "weight": np.where(rng.random(n) < 0.02, np.nan, rng.lognormal(size=n)),
            "sent": pd.to_datetime(rng.integers(365, size=n), unit="D"),
        }
    )


def some(rows, share):
    return np.arange(len(rows)) < share * len(rows)


FAULTS = {
    "missing: ": ("weight", lambda Y: Y.weight.mask(some(Y, 0.1))),
    "median ": ("distance", lambda Y: Y.distance + 150),
    "new level 'unknown': 4.0%": (
        "carrier",
        lambda Y: Y.carrier.mask(some(Y, 0.04), "unknown"),
    ),
    "level 'EV': ": ("carrier", lambda Y: Y.carrier.mask(some(Y, 0.2), "EV")),
    "equal to 1: 0% -> 5.0%": ("weight", lambda Y: Y.weight.mask(some(Y, 0.05), 1.0)),
    "multiples of 10: ": (
        "minutes",
        lambda Y: Y.minutes.mask(some(Y, 0.2), Y.minutes.round(-1)),
    ),
    "above ": ("weight", lambda Y: Y.weight.mask(Y.weight > 4, Y.weight / 4)),
}


@pytest.mark.parametrize("summary", FAULTS)
def test_the_first_column_says_what_changed(summary, rng):
    X, Y = parcels(rng), parcels(rng)
    name, damage = FAULTS[summary]
    found = ungated(X, Y.assign(**{name: damage(Y)}))
    first = found.columns[0]
    assert (first.name, first.summary[: len(summary)]) == (name, summary)
    assert first.adjusted_pvalue <= 0.05
    assert found.findings[0].columns == (name,)


@pytest.mark.parametrize(
    ("damage", "summary"),
    [
        (lambda s: np.where(some(s, 0.1), -60, s), ": 0% -> 10.0%"),
        (lambda s: np.where(some(s, 0.1), s + 7200, s), "above "),
        (lambda s: s + 300, "median 0:"),
    ],
)
def test_changes_in_durations_are_put_into_words(damage, summary, rng):
    x, y = rng.normal(1800, 600, (2, 300)).round()
    X, Y = (pd.DataFrame({"wait": pd.to_timedelta(s, "s")}) for s in (x, damage(y)))
    found = explain_difference(X, Y, ViewMMDTest("tails"), random_state=0)
    assert summary in found.columns[0].summary
    assert "wait" in found.to_html()


def test_sizes_and_summaries_agree_with_scipy_and_pandas(rng):
    X, Y = parcels(rng, 601), parcels(rng, 601)
    Y = Y.assign(distance=Y.distance + 150, sent=Y.sent + pd.Timedelta(days=500))
    found = {c.name: c for c in ungated(X, Y, n_permutations=999).columns}
    assert found["distance"].size == pytest.approx(
        stats.ks_2samp(X.distance, Y.distance)[0]
    )
    assert (
        found["distance"].summary
        == f"median {X.distance.median():g} -> {Y.distance.median():g}"
    )
    assert found["sent"][1:] == (
        "date",
        0.001,
        1,
        f"median {X.sent.median():%F} -> {Y.sent.median():%F}",
    )
    gaps = X.carrier.value_counts(normalize=True) - Y.carrier.value_counts(
        normalize=True
    )
    assert found["carrier"].size == pytest.approx(gaps.abs().max())


def naive_psi(*bins):
    shares = pd.concat([b.value_counts(normalize=True) for b in bins], axis=1)
    before, after = shares.fillna(0).clip(lower=1e-4).to_numpy().T
    return stats.entropy(before, after) + stats.entropy(after, before)


@pytest.mark.parametrize("digits", [1, 12])
def test_measures_agree_with_scipy_and_pandas(digits, rng):
    known = rng.normal(size=301).round(digits), rng.normal(0.4, 2, 170).round(digits)
    x, y = (pd.Series(np.sort(np.r_[cells, [np.nan] * 9])) for cells in known)
    edges = [-np.inf, *x.quantile(np.arange(1, 10) / 10, "nearest"), np.inf]
    psi = naive_psi(*(pd.cut(s, edges, labels=False).fillna(-1) for s in (x, y)))
    smd = (y.mean() - x.mean()) / np.sqrt((x.var() + y.var()) / 2)
    found = measure(Heading("a"), x.to_numpy(), y.to_numpy())
    assert found == pytest.approx((psi, stats.ks_2samp(*known).statistic, smd))

    x, y = x.round(), y.round()
    found = measure(Heading("a", ColumnType("category")), x.to_numpy(), y.to_numpy())
    assert found.psi == pytest.approx(naive_psi(x.fillna(99), y.fillna(99)), rel=2e-3)
    assert np.isnan(found[1:]).all()


@pytest.mark.parametrize(
    ("value", "expected"), [(5, (0, 0)), (4, (1, -np.inf)), (np.nan, (np.nan, np.nan))]
)
def test_measures_of_constant_columns(value, expected):
    found = measure(Heading("a"), np.full(9, 5.0), np.full(9, value, float))
    assert found[1:] == pytest.approx(expected, nan_ok=True)
    assert (found.psi > 10) == (value != 5)


@pytest.mark.parametrize(
    ("n", "test"), [(600, None), (10_000, ViewMMDTest("relations"))]
)
def test_a_segment_explains_a_change_that_no_column_shows(n, test, rng):
    X, Y = parcels(rng, n), parcels(rng, n)
    order = np.argsort(rng.random(n) - (Y.distance < 600).to_numpy() * 0.6)
    Y.loc[order, "carrier"] = sorted(Y.carrier, key=lambda name: name != "EV")
    Y.loc[Y.carrier != "EV", "carrier"] = rng.permutation(Y.carrier[Y.carrier != "EV"])
    found = explain_difference(X, Y, test, random_state=0)
    first = found.segments[0]
    # The minutes follow the distance so closely that either picks out the rows.
    assert first.rule.startswith(
        ("carrier = EV and distance ", "carrier = EV and minutes ")
    )
    assert (len(found.segments), first.adjusted_pvalue) == (1, 0.001)
    query = first.rule.replace("= EV", "== 'EV'")
    assert first[1:3] == pytest.approx([own.eval(query).mean() for own in (X, Y)])
    assert all(column.adjusted_pvalue > 0.05 for column in found.columns)
    assert json.loads(json.dumps(found.to_dict()))["segments"][0] == first._asdict()


def test_a_rule_of_three_conditions(rng):
    X, Y = (
        pd.DataFrame(rng.choice(["a", "b"], (3000, 5)), columns=list("uvwxy"))
        for _ in "XY"
    )
    Y = Y[~((Y.u == "a") & (Y.v == "a") & (Y.w == "b") & some(Y, 0.7))]
    (segment,) = ungated(X, Y).segments
    assert segment.rule == "u = a and v = a and w = b"


def test_rules_that_add_nothing_to_a_shorter_one_are_dropped(rng):
    X, Y = parcels(rng), parcels(rng)
    Y["weight"] = Y.weight.mask(some(Y, 0.3))
    (segment,) = ungated(X, Y).segments
    assert segment.rule in ("weight is missing", "weight is present")


def quick(X, Y, seed):
    test = make("gaussian", n_permutations=99, random_state=seed, alpha=0.05)
    return explain_difference(X, Y, test)


@pytest.mark.slow
def test_nothing_is_flagged_under_the_null_beyond_alpha():
    def trial(rng, seed):
        found = quick(parcels(rng, 40), parcels(rng, 120), seed)
        return min(
            part.adjusted_pvalue
            for part in found.columns + found.segments + found.findings
        )

    assert_level(simulate(trial, 400))


@pytest.mark.slow
def test_unchanged_columns_are_not_flagged_when_others_changed():
    def trial(rng, seed):
        X, Y = parcels(rng, 60), parcels(rng, 100)
        # The minutes are unchanged, although they follow the distance.
        found = quick(X, Y.assign(distance=3 * Y.distance, carrier="AA"), seed).columns
        assert {column.name for column in found[:2]} == {"distance", "carrier"}
        return found[2].adjusted_pvalue

    assert_level(simulate(trial, 400))


def test_arrays_name_their_columns_by_place_and_images_have_none(digits, rng):
    X, Y = rng.normal(size=(2, 100, 4))
    found = explain_difference(X, Y + np.array([9, 0, 2, 0]), ignore=0, random_state=0)
    assert found.columns[0].name == "2"
    assert found.segments[0].rule.startswith("column 2 ")
    found = explain_difference(digits[0][:30], digits[0][30:60] / 2)
    assert found.columns == found.segments == ()


def test_very_wide_tables_get_columns_but_no_segments(rng):
    X, Y = rng.normal(size=(2, 60, 2500))
    Y[:, 1234] += 3
    found = explain_difference(X, Y, random_state=0)
    assert found.columns[0][:3] == ("1234", "number", 0.001)
    assert "segments" in [note.code for note in found.result.notes]


@pytest.mark.parametrize("test", [None, ViewMMDTest("trees")])
def test_the_effect_size_is_that_of_the_whole_test(test, rng):
    X, Y = rng.normal(size=(2, 1000, 30))
    sizes = []
    for shift in 0, 1, 100:
        moved = Y + shift * np.eye(30)[0]
        found = explain_difference(X, moved, test, n_permutations=19, random_state=0)
        sizes.append(found.effect.size)
        assert 0 <= found.attributions.min() <= found.attributions.max() <= 1
    # The true Cohen's d is the shift, and a learned witness falls somewhat short of it.
    assert sizes[0] < 0.15
    assert 0.7 < sizes[1] < 1.15
    assert sizes[2] > 4


@pytest.mark.parametrize(("name", "value"), [("c417", np.nan), ("town", "Cork")])
def test_gross_damage_to_one_of_600_columns_is_named_first(name, value, rng):
    X, Y = (
        pd.DataFrame(rows).add_prefix("c").join(pd.Series(["Ayr"] * 100, name="town"))
        for rows in rng.normal(size=(2, 100, 599))
    )
    first, second, *_ = explain_difference(X, Y.assign(**{name: value})).columns
    assert (first.name, first.adjusted_pvalue) == (name, 0.001)
    assert second.adjusted_pvalue > 0.01


@pytest.mark.parametrize("form", [list, lambda cells: pd.DataFrame({"value": cells})])
def test_a_word_among_numbers_is_named_and_not_called_missing(form, rng):
    X, Y = rng.lognormal(3, 1, (2, 200)).round(2).astype(str).tolist()
    found = explain_difference(form(X), form(["pending"] * 40 + Y[40:]), random_state=0)
    assert found.columns[0].summary == "contains 'pending': 0% -> 20.0%"


def _towns(rng):
    return [
        f"town{chr(97 + i % 26)}{chr(97 + i // 26)}"
        for i in rng.integers(150, size=600)
    ]


def _days(rng):
    return pd.to_datetime(rng.integers(700, size=600), unit="D")


@pytest.mark.parametrize(
    ("draw", "damage", "summary"),
    [
        (_towns, lambda cells: cells.str.title(), "written like"),
        (_towns, lambda cells: cells + " ", "written like"),
        (
            _days,
            lambda cells: cells + pd.Timedelta("5h"),
            "whole days: 100.0% -> 80.0%",
        ),
        (lambda rng: rng.normal(size=600), lambda cells: 0 * cells + 1e300, "1e+300"),
    ],
)
def test_a_fifth_of_a_column_in_another_form_is_named(draw, damage, summary, rng):
    table = pd.DataFrame({"other": rng.normal(size=600), "cells": draw(rng)})
    X, Y = table[:300], table[300:]
    Y = Y.assign(cells=Y.cells.mask(Y.index < 360, damage(Y.cells)))
    first = explain_difference(X, Y, random_state=0).columns[0]
    assert (first.name, first.adjusted_pvalue) == ("cells", 0.001)
    assert summary in first.summary


def test_unique_strings_are_compared_in_full_beside_their_copies(rng):
    X = pd.DataFrame({"link": [f"/product/{n}" for n in rng.permutation(10**5)[:300]]})
    Y = X.assign(link=X.link.mask(X.index < 60, X.link.str.replace("product", "error")))
    first = explain_difference(X, Y, random_state=0).columns[0]
    assert (first.kind, first.adjusted_pvalue) == ("identifier", 0.001)
