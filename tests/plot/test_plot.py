import sys

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_encmmd as mmd

from ..oracles import make


@pytest.fixture
def ax():
    figure, ax = pyplot.subplots()
    yield ax
    figure.canvas.draw()
    pyplot.close("all")


@pytest.fixture
def found(data):
    return make("gaussian").fit(data[0]).explain(*data[1:])


def test_null_distribution(found, ax):
    display = mmd.NullDistributionDisplay(found.result).plot(ax)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert sum(bar.get_height() for bar in ax.patches) == 999
    assert ax.lines[-1].get_xdata()[0] == found.result.statistic


def test_witness(found, ax):
    mmd.WitnessDisplay(found).plot(ax)
    assert_array_equal(ax.collections[1].get_array(), found.witness_y)
    assert_array_equal(ax.collections[1].get_offsets(), found.embedding_y)


def test_column_attributions(found, ax):
    mmd.AttributionDisplay(found).plot(ax)
    assert_allclose(
        [bar.get_width() for bar in ax.patches], np.sort(found.attributions)
    )


@pytest.mark.parametrize("shape", [(5, 7), (3, 5, 7), (5, 7, 3)])
def test_images(shape, rng, ax):
    X, Y = rng.random((2, 20, *shape))
    found = mmd.explain_difference(X, Y, make("gaussian"))
    mmd.ExamplesDisplay(found, X, Y, n_examples=3).plot(ax)
    assert [image.get_array().shape for image in ax.images] == [(5, 7, 3)] * 6
    assert mmd.AttributionDisplay(found).plot().ax_.images[0].get_array().shape == (
        5,
        7,
    )


def test_tables_have_no_example_images(found, data, ax):
    with pytest.raises(ValueError, match="image_shape"):
        mmd.ExamplesDisplay(found, *data[1:]).plot(ax)


def test_bandwidth_path(data, ax):
    test = make("gaussian")
    display = mmd.BandwidthPathDisplay.from_estimator(
        test, *data[1:], bandwidths=[4, 1], ax=ax
    )
    assert_array_equal(
        ax.lines[0].get_xydata(),
        [
            [b, m.pvalue]
            for b, m in zip([1, 4], display.result.members[::-1], strict=True)
        ],
    )
    assert test.bandwidth == "median"


def test_curves(data, rng, ax):
    curve = mmd.power_curve(*data[1:], make("gaussian"), n_trials=3)
    prediction, eigenvalues = (
        mmd.predict_power(*rng.normal(size=(2, 50))),
        mmd.kernel_spectrum(data[0]),
    )
    monitor = mmd.DriftMonitor(make("gaussian")).fit(data[0])
    monitor.update(data[1])
    for display, expected in [
        (mmd.PowerCurveDisplay(curve, "measured"), curve.power),
        (mmd.PowerCurveDisplay(prediction), prediction.power),
        (mmd.SpectrumDisplay(eigenvalues), eigenvalues[:39]),
        (mmd.MonitorDisplay(monitor), monitor.history_[:, 1]),
    ]:
        assert_array_equal(display.plot().ax_.lines[0].get_ydata(), expected)


def test_missing_matplotlib_names_the_fix(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"needs matplotlib.*pip install.*\[plot\]"):
        mmd.WitnessDisplay(found).plot()


def test_bandwidth_path_with_unequal_numbers_of_members(rng, ax):
    test, (X, Y) = (
        make("gaussian", spectral_filter="truncate"),
        rng.normal(size=(2, 40)),
    )
    display = mmd.BandwidthPathDisplay.from_estimator(
        test, X, Y, bandwidths=[0.1, 10], ax=ax
    )
    *narrow, wide = (member.pvalue for member in display.result.members)
    assert_array_equal(ax.lines[0].get_ydata(), [min(narrow), wide])
