"""Input that breaks two-sample tests, and the right result for each."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from sklearn_encmmd import two_sample_test

from ..oracles import ALL, QUICKLY, SINGLE, make

every = pytest.mark.parametrize("kind", ALL)


def test_an_array_of_embeddings_as_objects_is_read_as_rows(data):
    boxed = [pd.Series(list(rows)).to_numpy() for rows in data[1:]]
    found, expected = (
        two_sample_test(*own, make("encoder")) for own in (boxed, data[1:])
    )
    assert_allclose(found.null_distribution, expected.null_distribution)


@every
def test_distant_clouds_give_the_smallest_pvalue(kind, data):
    assert (
        two_sample_test(data[1], data[2] + 100, make(kind, n_permutations=99)).pvalue
        == 0.01
    )


@every
@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [({"n_permutations": 10}, 25, "n_permutations=10"), ({}, 3, "Too few rows")],
)
def test_a_test_that_cannot_reject_is_an_error(kind, params, rows, message, data):
    test = make(kind, **params).fit(data[0])
    with pytest.raises(ValueError, match=f"{message}.*never reject"):
        test.test(data[1][:rows], data[2][:rows])


@every
@pytest.mark.parametrize("pooled", [False, True])
def test_ties_are_not_broken_by_rounding(kind, pooled, data):
    constant = np.full((4, 6), 0.1)
    odd = np.r_[constant[:3], data[1][:1]]
    test = make(kind) if pooled else make(kind).fit(data[0])
    for X, Y in [(constant, odd), (data[1], data[1])]:
        assert two_sample_test(X, Y, test).pvalue == 1


@pytest.mark.filterwarnings("ignore:The kernel is degenerate")
@every
@pytest.mark.parametrize("shape", [(6,), (8, 8)])
@pytest.mark.parametrize("size", [33, 2100])
def test_one_constant_gives_one(kind, shape, size):
    X, Y = np.full((size, *shape), 0.3), np.full((size + 70, *shape), 0.3)
    params = {"encoder": None if size < 100 else "passthrough", "n_permutations": 99}
    assert two_sample_test(X, Y, make(kind, **params)).pvalue == 1


@every
def test_mostly_identical_rows(kind, rng):
    X, Y = np.zeros((2, 100, 6))
    X[:3], Y[:25] = rng.normal(size=(3, 6)), rng.normal(size=(25, 6))
    test = make(kind).fit(np.r_[X, Y])
    assert np.all(getattr(test, "bandwidth_", 1) > 0.01)
    assert test.test(X, Y).reject


@every
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_values_name_the_argument_and_first_row(kind, bad, data):
    reference, X, Y = data
    test = make(kind).fit(reference)
    Y[[11, 19], 2] = bad
    for call, name in [
        (lambda: test.test(X, Y), "Y"),
        (lambda: test.test(X, X, Y), "sample 3"),
        (lambda: test.fit(Y), "reference"),
        (lambda: two_sample_test(Y, X, make(kind)), "X"),
    ]:
        with pytest.raises(ValueError, match=f"^{name} contains .* row 11"):
            call()


def with_gap(rows, gap):
    cells = rows.astype(object)
    cells[3, 1] = gap
    return cells


BAD = {
    "empty": (lambda Y: Y[:0], "Y has 0 sample"),
    "empty list": (lambda Y: [], "Y has 0 sample"),
    "one row": (lambda Y: Y[:1], "Y has 1 sample"),
    "no columns": (lambda Y: Y[:, :0], "Y has 0 feature"),
    "text": (lambda Y: Y.astype(str), "Y must hold numbers, not text"),
    "text in a cell": (lambda Y: with_gap(Y, "n/a"), "Y must hold numbers"),
    "dates": (lambda Y: Y.astype(int).astype("M8[s]"), "Y must hold numbers"),
    "ragged": (lambda Y: [[1.0, 2.0], [3.0]], "Y is ragged"),
    "complex": (lambda Y: Y * 1j, "Y is complex"),
    "none": (lambda Y: None, "Y must be an array"),
    "number": (lambda Y: 3.0, "Y must"),
    "generator": (lambda Y: iter(Y), "Y must be an array"),
    "pd.NA": (lambda Y: with_gap(Y, pd.NA), "Y contains NaN, first in row 3"),
    "None": (lambda Y: with_gap(Y, None).tolist(), "Y contains NaN, first in row 3"),
    "masked": (
        lambda Y: np.ma.masked_equal(Y, Y[3, 1]),
        "Y contains NaN, first in row 3",
    ),
    "nullable": (
        lambda Y: pd.DataFrame(with_gap(Y, pd.NA), dtype="Float64"),
        "NaN.*row 3",
    ),
    "null": (
        lambda Y: pl.DataFrame(with_gap(Y, None).tolist(), orient="row"),
        "NaN.*row 3",
    ),
    "categories": (
        lambda Y: pd.DataFrame(Y[:, :5]).assign(town="a"),
        r"not real numbers: \['town'\]",
    ),
    "narrower": (lambda Y: Y[:, :5], r"\(5,\).*\(6,\)"),
}


@pytest.mark.parametrize(("spoil", "message"), BAD.values(), ids=BAD)
def test_bad_samples_are_explained(spoil, message, data):
    reference, X, Y = data
    with pytest.raises(ValueError, match=message):
        make("gaussian").fit(reference).test(X, spoil(Y))
    with pytest.raises(ValueError, match=message):
        two_sample_test(X, spoil(Y))


def read_only(rows, _):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def mapped(rows, folder):
    np.save(path := folder / f"{len(rows)}.npy", rows)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    **{
        name: lambda rows, _, name=name: rows.astype(name)
        for name in (
            "uint8",
            "bool",
            "int64",
            "float16",
            "float32",
            ">f8",
            "longdouble",
            "object",
        )
    },
    "list": lambda rows, _: rows.tolist(),
    "fortran": lambda rows, _: np.asfortranarray(rows),
    "strided": lambda rows, _: np.repeat(rows[::-1], 2, axis=1)[::-1, ::2],
    "read-only": read_only,
    "memmap": mapped,
    "tensor": lambda rows, _: torch.tensor(rows, requires_grad=True),
    "bfloat16": lambda rows, _: torch.tensor(rows).bfloat16(),
    "list of tensors": lambda rows, _: list(torch.tensor(rows, requires_grad=True)),
    "csr": lambda rows, _: sparse.csr_matrix(rows),
    "coo": lambda rows, _: sparse.coo_array(rows),
    "pandas": lambda rows, _: pd.DataFrame(rows),
    "polars": lambda rows, _: pl.DataFrame(rows, orient="row"),
    "dataset": lambda rows, _: TensorDataset(
        torch.tensor(rows), torch.zeros(len(rows))
    ),
    "loader": lambda rows, _: DataLoader(rows, batch_size=7),
}


@pytest.fixture(scope="module", params=["anisotropic", "gaussian", "aggregated"])
def of_floats(request):
    """Two samples of zeros and ones, a test, and its result."""
    rng = np.random.default_rng(0)
    X, Y = (1.0 * (rng.random((n, 12)) < 0.4) for n in (30, 25))
    test = make(request.param, 12, n_permutations=99)
    return X, Y, test, two_sample_test(X, Y, test)


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_and_dtypes_give_the_result_of_floats(convert, of_floats, tmp_path):
    X, Y, test, expected = of_floats
    result = two_sample_test(convert(X, tmp_path), convert(Y, tmp_path), test)
    assert result.pvalue == expected.pvalue
    assert_allclose(result.statistic, expected.statistic, rtol=1e-3)


@every
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (1, 1e8, "f8"),
        (1, 1e4, "f4"),
        (1e-20, 0, "f4"),
        (1e20, 0, "f4"),
        (1e-200, 0, "f8"),
        (1e200, 0, "f8"),
    ],
)
def test_offsets_and_units_do_not_change_the_answer(kind, scale, offset, dtype, data):
    test = make(kind, **({} if kind == "aggregated" else {"encoder": "passthrough"}))
    expected = test.fit(data[0]).test(*data[1:]).pvalue
    reference, X, Y = ((part * scale + offset).astype(dtype) for part in data)
    assert test.fit(reference).test(X, Y).pvalue == pytest.approx(expected, abs=0.01)


@every
@pytest.mark.parametrize("outlier", [1e6, 1e30])
def test_one_wild_value_does_not_hide_a_shift(kind, outlier, data):
    X, Y = data[1].astype(np.float32), data[2].astype(np.float32) + 1.5
    X[0, 0] = outlier
    assert two_sample_test(X, Y, make(kind)).reject


@pytest.mark.parametrize("kind", SINGLE)
def test_a_degenerate_bandwidth_warns_with_a_usable_range(kind, data):
    with pytest.warns(UserWarning, match=r"degenerate.*bandwidth from 0\.\d+ to \d"):
        make(kind, bandwidth=1e-6).fit(data[0]).test(*data[1:])


@pytest.mark.parametrize("kind", SINGLE)
def test_a_huge_bandwidth_gives_the_limit(kind, data):
    wide, huge = (
        make(kind, bandwidth=b).fit(data[0]).test(*data[1:]) for b in (300, 1e8)
    )
    assert huge.pvalue == pytest.approx(wide.pvalue, abs=0.003)


@pytest.mark.filterwarnings("ignore:The kernel is degenerate")
@every
def test_mismatched_scales_warn(kind, rng):
    reference, X, Y = rng.random((3, 30, 6))
    with pytest.warns(UserWarning, match="X is on a different scale"):
        make(kind).fit(reference).test(255 * X, Y)


@pytest.mark.parametrize(
    "shape", [(), (8, 8), (3, 8, 8), (8, 8, 3), (2, 3), (2, 2, 2, 2)]
)
def test_any_row_shape(shape, rng):
    X, Y = rng.random((2, 60, *shape))
    assert two_sample_test(X, Y**4, **QUICKLY).reject


@pytest.mark.parametrize("shape", [(9, 9), (4, 16), (63,)])
def test_another_shape_than_fit_saw(shape, rng):
    test = make("gaussian").fit(rng.random((9, 8, 8)))
    assert test.test(rng.random((9, 64)), rng.random((9, 1, 8, 8))).sample_sizes == (
        9,
        9,
    )
    with pytest.raises(ValueError, match=rf"\({shape[0]},.*\(8, 8\)"):
        test.test(*rng.random((2, 9, *shape)))


@pytest.mark.parametrize("library", [pd, pl])
def test_reordered_columns_are_matched_by_name(library, rng):
    reference, X, Y = (
        library.DataFrame({"a": rng.normal(size=50), "b": rng.normal(9, 1, 50)})
        for _ in range(3)
    )
    for test in (
        make("gaussian").fit(reference),
        make("gaussian").fit(reference.to_numpy()),
    ):
        assert test.test(X, Y[["b", "a"]]).pvalue == test.test(X, Y).pvalue > 0.05
    same, swapped = (two_sample_test(X, y, **QUICKLY) for y in (Y, Y[["b", "a"]]))
    assert same.pvalue == swapped.pvalue
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        two_sample_test(X, Y[["a"]])


def test_rounding_in_one_sample_is_not_taken_for_copies(rng):
    X, Y = rng.normal(size=(2, 200, 2))
    Y[:60] = Y[:60].round()
    assert two_sample_test(X, Y, random_state=0).reject


@pytest.mark.parametrize(
    ("levels", "width", "shift"), [(2, 1, 0), (5, 3, 1), (2, 10, 0), (10, 1, 10)]
)
def test_discrete_data_does_not_warn(levels, width, shift, rng):
    X, Y = rng.integers(levels, size=(2, 200, width))
    assert two_sample_test(X, Y + shift, **QUICKLY).reject == bool(shift)


def test_rounding_is_not_drift(rng):
    X, Y = rng.integers(1, 8, (2, 300, 3))
    X[:, 0] = Y[:, 0] = 3
    expected = two_sample_test(X / 10, Y / 10, **QUICKLY).pvalue
    for stored in (
        (X / 10).astype(np.float32),
        (X / 10).astype(np.float32).astype(float),
        X * 0.1,
        pd.DataFrame(X / 10).astype({0: "f4", 2: "f4"}),
    ):
        result = two_sample_test(stored, Y / 10, **QUICKLY)
        assert result.pvalue == pytest.approx(expected, abs=0.1)


def test_loaders_that_would_be_misread(data):
    test, (X, Y) = make("gaussian").fit(data[0]), data[1:]
    for call in test.test, test.explain, two_sample_test:
        with pytest.raises(ValueError, match="X is a DataLoader that draws"):
            call(
                DataLoader(X, 8, sampler=SubsetRandomSampler(range(30))),
                Y,
                groups=[range(30), range(30, 55)],
            )
    for columns in DataLoader(Y.tolist(), 8), TensorDataset(*torch.tensor(Y).T):
        with pytest.raises(ValueError, match="6 separate numbers"):
            test.test(X, columns)


def test_random_streams_are_independent():
    class Noise(torch.utils.data.IterableDataset):
        def __iter__(self):
            return (torch.randn(3) for _ in range(30))

    assert two_sample_test(Noise(), Noise(), make("gaussian")).statistic > 1e-3


def test_columns_reach_an_encoder_in_its_own_order(data):
    reference, X, Y = map(pd.DataFrame, data)
    test = make("encoder", encoder=PCA(1)).fit(reference)
    assert test.test(X.iloc[:, ::-1], Y).statistic == test.test(X, Y).statistic
    reference, X, Y = (frame.add_prefix("c") for frame in (reference, X, Y))
    frozen = make("gaussian", encoder=FrozenEstimator(PCA(1).fit(reference)))
    with pytest.raises(ValueError, match="same order"):
        two_sample_test(X.iloc[:, ::-1], Y, frozen)
    chosen = make("gaussian", encoder=make_column_transformer(("passthrough", ["c2"])))
    alone = make("gaussian").fit(reference[["c2"]])
    assert_allclose(
        chosen.fit(reference).test(X, Y).statistic,
        two_sample_test(X.c2, Y.c2, alone).statistic,
        rtol=1e-5,
    )
