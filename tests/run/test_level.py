"""False alarms by simulation. benchmarks/calibration.py has the full grid."""

import numpy as np
import pytest
from scipy import signal, stats

from sklearn_encmmd import Autoencoder, two_sample_test

from ..oracles import ALL, SINGLE, assert_level, assert_uniform, make, simulate

# The quick tests pool their cells, to reach enough trials to tell 5% from 10%. The slow ones
# give each cell that many.
TRIALS = 400


def independent(rng, shift):
    return [rng.normal(size=(20, 6)), rng.normal(shift, 1, (200, 6))], {}


def three_samples(rng, shift):
    return [
        rng.normal(mean, 1, (n, 6)) for mean, n in [(0, 15), (0, 40), (shift, 25)]
    ], {}


def discrete(rng, shift):
    return [rng.random((n, 6)) < p for n, p in [(30, 0.2), (50, 0.2 + shift / 3)]], {}


def _subjects(rng, ids, shift):
    effects = rng.normal(size=(40, 6))
    X, Y = (effects[own] + rng.normal(0, 0.3, (len(own), 6)) for own in ids)
    return [X, Y + shift]


def grouped(rng, shift):
    ids = [np.repeat(np.arange(a, a + 15), rng.integers(1, 9, 15)) for a in (0, 15)]
    return _subjects(rng, ids, shift), {"groups": ids}


def spanning(rng, shift):
    ids = [np.repeat(np.arange(a, a + 15), rng.integers(1, 6, 15)) for a in (0, 8)]
    return _subjects(rng, ids, shift), {"groups": ids}


def paired(rng, shift):
    return _subjects(rng, [np.arange(40)] * 2, shift / 3), {"paired": True}


def visits(rng, shift):
    """Each subject is seen once in each sample, and each visit gives several rows."""
    ids = np.repeat(np.arange(20), 4)
    X, Y = (
        rows[ids] + rng.normal(0, 0.05, (80, 6))
        for rows in _subjects(rng, [np.arange(20)] * 2, shift / 2)
    )
    return [X, Y], {"groups": [ids, ids], "paired": True}


def series(rng, shift):
    X, Y = signal.lfilter([0.8], [1, -0.5], rng.normal(size=(2, 405, 2)), axis=1)
    # Blocks are only approximately exchangeable, so they are as long as the manual asks.
    return [X, Y + shift], {"block_size": 40}


DESIGNS = [
    independent,
    three_samples,
    discrete,
    grouped,
    spanning,
    paired,
    visits,
    series,
]


def pvalues(kind, design, shift, n_trials, first=0, **params):
    def trial(rng, seed):
        samples, options = design(rng, shift)
        test = make(kind, n_permutations=99, random_state=seed, **params)
        return test.fit(np.concatenate(samples)).test(*samples, **options).pvalue

    return simulate(trial, n_trials, first)


def plain(kind):
    return {"encoder": "passthrough"} if kind in SINGLE else {}


def pooled(cells):
    """Share the trials among cells of (kind, design, params), each with its own draws."""
    each = -(-TRIALS // len(cells))
    found = [
        pvalues(kind, design, 0, each, first=i * each, **params)
        for i, (kind, design, params) in enumerate(cells)
    ]
    for own in found:
        assert_level(own)
    return np.concatenate(found)


def test_level_over_the_designs():
    cells = [(kind, design, plain(kind)) for kind in SINGLE for design in DESIGNS]
    assert_uniform(pooled(cells))


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", ALL)
def test_level_of_each_design(kind, design):
    # The first 400 draws of one cell reject too often at alpha=0.25, by a chance that 20,000
    # of them do not repeat. That cell keeps those draws, and adds more.
    n_trials = 2000 if (kind, design) == ("aggregated", spanning) else TRIALS
    assert_uniform(pvalues(kind, design, 0, n_trials, **plain(kind)))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", ["encoder", "gaussian", "aggregated"])
def test_power_of_each_design(kind, design):
    assert np.mean(pvalues(kind, design, 1.5, 5, **plain(kind)) <= 0.05) >= 0.8


@pytest.mark.slow
def test_short_blocks_stay_near_the_rate_that_the_note_gives():
    def persistent(rng, shift):
        noise = rng.normal(size=(2, 205, 6))
        return list(signal.lfilter([0.8], [1, -0.6], noise, axis=1)), {"block_size": 20}

    rejections = np.sum(pvalues("gaussian", persistent, 0, 2000) <= 0.05)
    assert rejections <= stats.binom.ppf(0.999, 2000, 0.07)


@pytest.mark.parametrize("design", [grouped, series])
def test_ignoring_the_dependence_would_be_wrong(design):
    def ignored(rng, shift):
        return design(rng, shift)[0], {}

    assert np.mean(pvalues("gaussian", ignored, 0, 40, bandwidth=0.7) <= 0.05) > 0.3


def test_visits_that_are_not_declared_as_pairs_are_refused():
    def unpaired(rng, shift):
        samples, options = visits(rng, shift)
        return samples, {"groups": options["groups"]}

    with pytest.raises(ValueError, match="pass paired=True as well"):
        pvalues("gaussian", unpaired, 0, 40, bandwidth=0.7)


OPTIONS = [
    (
        "encoder",
        {"bandwidth": "multiscale", "spectral_filter": "ridge", "n_references": 40},
    ),
    (
        "anisotropic",
        {
            "covariance": "local_pca",
            "spectral_filter": "truncate",
            "n_references": 40,
        },
    ),
    ("gaussian", {"bandwidth": "multiscale"}),
    ("gaussian", {"spectral_filter": "ridge"}),
]


@pytest.mark.slow
def test_level_over_the_options():
    assert_uniform(pooled([(kind, independent, params) for kind, params in OPTIONS]))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "params"), OPTIONS)
def test_level_of_each_option(kind, params):
    assert_uniform(pvalues(kind, independent, 0, TRIALS, **params))


def sorted_rows(rng, shift):
    X, Y = rng.normal(size=(1031, 6)), rng.normal(shift, 1, (1777, 6))
    return [rows[np.argsort(rows[:, 0])] for rows in (X, Y)], {}


def lopsided(rng, shift):
    return [rng.normal(size=(30, 6)), rng.normal(shift, 1, (5000, 6))], {}


def many_groups(rng, shift):
    ids = np.repeat(np.arange(1300), rng.integers(1, 4, 1300))
    rows = rng.normal(size=(1300, 6))[ids] + rng.normal(0, 0.1, (len(ids), 6))
    return [rows[ids < 600], rows[ids >= 600] + shift], {
        "groups": [ids[ids < 600], ids[ids >= 600]]
    }


def many_pairs(rng, shift):
    X, Y = rng.normal(size=(1100, 6)) + rng.normal(0, 0.3, (2, 1100, 6))
    return [X, Y + shift], {"paired": True}


LARGE = [sorted_rows, lopsided, many_groups, many_pairs, spanning]
BINNED = {"encoder": "passthrough", "calibration": "binned", "n_references": 16}


@pytest.mark.slow
def test_binned_level_and_power():
    assert_uniform(pooled([("encoder", design, BINNED) for design in LARGE]))
    for design in LARGE:
        assert np.mean(pvalues("encoder", design, 1, 5, **BINNED) <= 0.05) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("design", LARGE)
def test_binned_level_of_each_design(design):
    assert_uniform(pvalues("encoder", design, 0, TRIALS, **BINNED))


@pytest.mark.slow
def test_level_of_the_streamed_default():
    def trial(rng, seed):
        X, Y = (np.sort(rng.normal(size=(n, 1)), axis=0) for n in (1000, 3200))
        return two_sample_test(X, Y, n_permutations=99, random_state=seed).pvalue

    assert_uniform(simulate(trial, 100))


@pytest.mark.slow
def test_asymptotic_level():
    params = {"calibration": "asymptotic"}
    assert_level(pooled([(kind, three_samples, params) for kind in SINGLE]))
    for kind in SINGLE:
        assert pvalues(kind, independent, 3, 3, **params).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("kind", SINGLE)
def test_asymptotic_level_of_each_kernel(kind):
    assert_level(pvalues(kind, three_samples, 0, TRIALS, calibration="asymptotic"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*refitted on the pooled samples")
@pytest.mark.parametrize("kind", ["encoder", "anisotropic", "aggregated"])
def test_level_with_a_network_trained_on_one_sample(kind, digits):
    def trial(rng, seed):
        X, Y = np.split(rng.permutation(digits[0])[:120], [20])
        encoder = None if kind == "aggregated" else Autoencoder(4, max_epochs=5)
        test = make(kind, encoder=encoder, n_permutations=99, random_state=seed)
        return test.fit(X).test(X, Y).pvalue

    assert_uniform(simulate(trial, 80))


@pytest.mark.slow
def test_level_of_the_streamed_default_on_repeated_rows():
    def trial(rng, seed):
        rows = rng.choice(rng.normal(size=(5, 40)), 4203)
        X, Y = np.split(rows, [4200])
        return two_sample_test(X, Y, n_permutations=99, random_state=seed).pvalue

    assert_level(simulate(trial, 40))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(55)}, "one array for each of X, Y"),
        ({"groups": [range(30), range(24)]}, r"expected lengths \[30, 25\]"),
        ({"groups": [[None] * 30, range(25)]}, "missing value"),
        ({"groups": [np.full(30, np.nan), range(25)]}, "missing value"),
        ({"groups": [range(30), range(25)], "block_size": 2}, "not both"),
        ({"groups": [range(30), range(30, 55)], "paired": True}, "same subjects"),
        ({"paired": True}, r"\[30, 25\]"),
        ({"paired": "yes"}, "paired must be"),
        ({"block_size": 0}, "block_size"),
        ({"block_size": 26}, "longer than a sample"),
    ],
)
def test_bad_designs_are_explained(options, message, data):
    with pytest.raises(ValueError, match=message):
        make("gaussian").fit(data[0]).test(*data[1:], **options)


def test_one_group_a_sample_cannot_reject(data):
    test = make("gaussian").fit(data[0])
    with pytest.raises(ValueError, match="never reject"):
        test.test(*data[1:], groups=[["a"] * 30, ["b"] * 25])
