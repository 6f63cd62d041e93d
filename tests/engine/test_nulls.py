"""Splits are uniform over what the design allows, and never outside it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_encmmd._engine.asymptotic import ChiSquareMixture
from sklearn_encmmd._engine.designs import Design, coarsen
from sklearn_encmmd._engine.devices import CPU
from sklearn_encmmd._engine.draws import Draws, Scan
from sklearn_encmmd._engine.splits import _all_splits, draw_splits


def design_of(labels, groups=None, swap=False):
    labels = np.array(labels, np.int16)
    if groups is None:
        return Design.of_rows(labels)
    return Design.of_groups(labels, np.array(groups), swap)


DESIGNS = {
    "unequal": (design_of([0, 1, 1, 0, 1, 1]), 15),
    "three": (design_of([0, 1, 2, 2, 1]), 30),
    "groups": (design_of([0, 0, 0, 1, 1, 1], [0, 0, 1, 2, 3, 3]), 6),
    "spanning": (design_of([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 2, 2]), 6),
    "paired": (design_of([0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2], True), 8),
    "parts": (design_of([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1], True), 4),
    "skipping": (design_of([0, 1, 1, 2, 2, 0, 2], [0, 0, 1, 1, 1, 2, 2]), 12),
}


@pytest.mark.parametrize(("design", "n_splits"), DESIGNS.values(), ids=DESIGNS)
def test_draws_are_uniform_over_the_enumerated_splits(design, n_splits, rng):
    listed = _all_splits(design)
    assert design.n_splits() == len(listed) == n_splits
    assert_array_equal(listed[0], design.labels)
    drawn, counts = np.unique(
        draw_splits(design, 20_000, rng), axis=0, return_counts=True
    )
    assert_array_equal(drawn, np.unique(listed, axis=0))
    assert stats.chisquare(counts).pvalue > 1e-3


def test_tied_keys_do_not_bias_the_draw(rng):
    class Coarse:
        bit_generator = property(lambda self: self)

        def random_raw(self, size):
            return rng.integers(4, size=2 * size, dtype=np.uint32).view(np.uint64)

    splits = draw_splits(DESIGNS["unequal"][0], 20_000, Coarse())
    counts = np.unique(splits, axis=0, return_counts=True)[1]
    assert len(counts) == 15
    assert stats.chisquare(counts).pvalue > 1e-3


@given(
    sizes=st.lists(st.integers(2, 3000), min_size=2, max_size=3),
    n_groups=st.sampled_from([None, 3, 40, 2500]),
    swap=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_binned_splits_are_among_the_full_splits(sizes, n_groups, swap, seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    full = design_of(
        labels, n_groups and rng.integers(n_groups, size=len(labels)), swap
    )
    binned = coarsen(full, rng)
    assert_array_equal(binned.labels[binned.unit_of_row], labels)
    for split in draw_splits(binned, 3, rng):
        of_units = full.labels.copy()
        of_units[full.unit_of_row] = split[binned.unit_of_row]
        assert_array_equal(of_units[full.unit_of_row], split[binned.unit_of_row])
        for strata in full.strata:
            assert_array_equal(
                np.sort(of_units[strata.units]), full.labels[strata.units]
            )


def test_bins_stay_few_however_unequal_the_samples(rng):
    assert coarsen(design_of(np.repeat([0, 1], [300, 200_000])), rng).n_units <= 4608


@pytest.mark.parametrize("design", [d for d, _ in DESIGNS.values()], ids=DESIGNS)
def test_contrasts_give_the_sum_of_squares_between_samples(design, rng):
    values, splits = rng.normal(size=len(design.unit_of_row)), _all_splits(design)
    weights = design.contrasts(splits, CPU).numpy()[:, :, design.unit_of_row]
    expected = [
        sum(
            (rows == c).sum() * (values[rows == c].mean() - values.mean()) ** 2
            for c in set(rows)
        )
        for rows in splits[:, design.unit_of_row]
    ]
    assert_allclose(((weights @ values) ** 2).sum(1), expected, rtol=1e-5, atol=1e-6)


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(2, 300),
    levels=st.sampled_from([2, 5, 10**6]),
)
def test_combined_pvalues_are_valid_whichever_split_is_observed(seed, n, levels):
    rng = np.random.default_rng(seed)
    columns = rng.integers(levels, size=(4, n)).astype(float) ** 3
    order = rng.permutation(n)
    combined, shuffled = (
        Scan.of([Draws.of_form(own[index]).evidence() for own in columns], 2e-3).largest
        for index in (slice(None), order)
    )
    assert_allclose(shuffled.values, combined.values[order])
    pvalues = np.sort(combined.share_at_least(combined.values))
    assert (pvalues >= np.arange(1, n + 1) / n).all()


@pytest.mark.parametrize("freedom", [1, 2, 7, 50])
@pytest.mark.parametrize("tail", [0.9, 0.5, 0.05, 1e-4, 1e-12, 1e-100])
def test_chi_square_tails_match_scipy(freedom, tail):
    mixture, value = (
        ChiSquareMixture(np.full(freedom, 3.0), 1),
        3 * stats.chi2.isf(tail, freedom),
    )
    # The saddlepoint's relative error is largest, 17%, far out with one degree of freedom.
    assert_allclose(mixture.survival(value), tail, rtol=0.17 / freedom)
    assert_allclose(mixture.survival(mixture.threshold(tail)), tail, rtol=1e-3)


def test_chi_square_mixture_matches_simulation(rng):
    weights = 0.6 ** np.arange(20)
    draws = rng.chisquare(2, (200_000, 20)) @ weights
    mixture = ChiSquareMixture(weights, 2)
    for tail in 0.5, 0.05, 0.01:
        assert_allclose(mixture.survival(np.quantile(draws, 1 - tail)), tail, rtol=0.08)
    assert stats.ks_2samp(mixture.draw(5000, rng), draws).pvalue > 1e-3
