"""Pictures of tests, power and monitors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from .._estimators.single_kernel import SingleKernelTest
from .._monitor.monitor import DriftMonitor
from .._questions.power import PowerComparison, PowerCurve
from .._questions.prediction import PowerPrediction
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import answer
from .._seeds import RandomStateLike
from .._verdicts.equality import equality
from .._verdicts.result import MMDTestResult
from . import NEUTRAL, X_COLOUR, Y_COLOUR, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class NullDistributionDisplay(Display):
    """The histogram of the null distribution, with the observed statistic.

    Parameters
    ----------
    result : MMDTestResult
        The outcome of a test.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import NullDistributionDisplay, two_sample_test
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 2))
    >>> display = NullDistributionDisplay(two_sample_test(X, Y)).plot()
    """

    result: MMDTestResult

    def _draw(self, ax: "Axes") -> None:
        result, null = self.result, self.result.null_distribution
        if result.hypothesis != "equality":
            raise ValueError(
                f"A test of {result.hypothesis!r} draws no null distribution. Print it instead."
            )
        bins = 40 if len(null) and np.ptp(null) > 1e-12 * np.abs(null).max() else 1
        ax.hist(null, bins=bins, color="0.7", edgecolor="0.7", label="null")
        if np.isfinite(result.threshold):
            ax.axvline(result.threshold, color=NEUTRAL, ls="--", label="threshold")
        label = f"observed, p = {result.pvalue:.3g}"
        ax.axvline(result.statistic, color=Y_COLOUR, label=label)
        ax.set(xlabel="combined evidence" if result.members else "MMD²", ylabel="draws")
        ax.locator_params(axis="x", nbins=3)
        ax.legend(fontsize="small")


@dataclass(eq=False)
class BandwidthPathDisplay(Display):
    """P-values against the bandwidth. Make one with `from_estimator`.

    Parameters
    ----------
    bandwidths : array-like of shape (n_bandwidths,)
        The values of σ.
    result : MMDTestResult
        The outcome of one test of all those bandwidths.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import BandwidthPathDisplay, GaussianMMDTest
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 2))
    >>> display = BandwidthPathDisplay.from_estimator(GaussianMMDTest(), X, 2 * Y)
    """

    bandwidths: ArrayLike
    result: MMDTestResult

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        Y: ArrayLike,
        *,
        bandwidths: Sequence[float] | str = "multiscale",
        random_state: RandomStateLike = None,
        ax: "Axes | None" = None,
    ) -> "BandwidthPathDisplay":
        """Test independent rows at several bandwidths, and draw the p-values.

        Parameters
        ----------
        estimator : test or Pipeline
            A test with a `bandwidth`. A clone is fitted on the pooled samples.
        X, Y : array-like of shape (n_rows, ...)
            The samples.
        bandwidths : sequence of float or "multiscale", default="multiscale"
            Two or more values of σ.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the test.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. None makes a new figure.

        Returns
        -------
        BandwidthPathDisplay
            The display, already drawn.
        """
        estimator = clone(estimator)
        chain = Chain.of(estimator)
        if not isinstance(chain.test, SingleKernelTest) or chain.is_fitted:
            raise ValueError(
                f"A bandwidth path needs an unfrozen test with a bandwidth; got {estimator!r}."
            )
        chain.test.set_params(bandwidth=bandwidths)

        def path(run: Run) -> "BandwidthPathDisplay":
            return cls(run.chain.kernels[""].bandwidths, equality(run))

        return answer(path, [X, Y], estimator, random_state=random_state).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        result, sigmas = self.result, np.sort(np.ravel(self.bandwidths))
        # A spectral filter gives each bandwidth several members, named after it.
        pvalues: dict[str, list[tuple[float, float]]] = {}
        for name, _, alone, adjusted in result.members:
            pvalues.setdefault(name.partition(",")[0], []).append((alone, adjusted))
        overall = [(result.pvalue, result.pvalue)]
        least = [np.min(pvalues.get(f"bandwidth={s:.3g}", overall), 0) for s in sigmas]
        ax.loglog(sigmas, [p for p, _ in least], "o:", color=NEUTRAL, label="alone")
        ax.loglog(sigmas, [p for _, p in least], "o-", color=X_COLOUR, label="adjusted")
        label = f"alpha = {result.alpha:g}"
        ax.axhline(result.alpha, color=Y_COLOUR, ls="--", label=label)
        ax.set(xlabel="bandwidth σ", ylabel="p-value")
        ax.legend()


@dataclass(eq=False)
class PowerCurveDisplay(Display):
    """Power against sample size, with its 95% interval.

    Parameters
    ----------
    curve : PowerCurve, PowerComparison or PowerPrediction
        From :func:`power_curve`, drawn with markers, or :func:`predict_power`, dashed. A
        comparison has a line for each test, and a dotted one for its level.
    name : str, default=None
        The label in the legend. A comparison has its tests' names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import PowerCurveDisplay, predict_power
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> display = PowerCurveDisplay(predict_power(X, Y + 0.4), name="predicted").plot()
    """

    curve: PowerCurve | PowerComparison | PowerPrediction
    name: str | None = None

    def _draw(self, ax: "Axes") -> None:
        if isinstance(self.curve, PowerComparison):
            for name, curve in self.curve.items():
                _draw_power(ax, curve, name, curve.level)
            ax.plot([], [], ".:", color=NEUTRAL, label="false alarms")
        else:
            _draw_power(ax, self.curve, self.name)
        ax.xaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        ax.set(xlabel="rows a side", ylabel="power", ylim=(-0.02, 1.02))
        if ax.get_legend_handles_labels()[1]:
            ax.legend()


def _draw_power(
    ax: "Axes", curve: PowerCurve | PowerPrediction, name: str | None, level: Any = None
) -> None:
    order, is_measured = np.argsort(curve.sample_sizes), isinstance(curve, PowerCurve)
    sizes, (low, high) = curve.sample_sizes[order], curve.interval[order].T
    style = "o-" if is_measured else "--"
    colour = ax.semilogx(sizes, curve.power[order], style, label=name)[0].get_color()
    ax.fill_between(sizes, low, high, color=colour, alpha=0.15)
    if is_measured:  # A band has no width at a single size, so bars are drawn too.
        ax.vlines(sizes, low, high, color=colour, alpha=0.4)
    if level is not None:
        ax.plot(sizes, level[order], ".:", color=colour)


@dataclass(eq=False)
class SpectrumDisplay(Display):
    """A kernel's leading eigenvalues, on a log scale.

    Parameters
    ----------
    eigenvalues : array-like of shape (n_eigenvalues,)
        From :func:`kernel_spectrum`. Up to 50 are drawn.
    name : str, default=None
        The label in the legend.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import SpectrumDisplay, kernel_spectrum
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> display = SpectrumDisplay(kernel_spectrum(X)).plot()
    """

    eigenvalues: ArrayLike
    name: str | None = None

    def _draw(self, ax: "Axes") -> None:
        values = np.ravel(self.eigenvalues)[:50]
        values = values[values > 1e-10 * values.max()]
        ax.semilogy(np.arange(1, len(values) + 1), values, ".-", label=self.name)
        ax.set(xlabel="rank", ylabel="eigenvalue")
        if self.name is not None:
            ax.legend()


@dataclass(eq=False)
class MonitorDisplay(Display):
    """A monitor's evidence over the stream, with its threshold and any alarm.

    Parameters
    ----------
    monitor : DriftMonitor
        A fitted monitor.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import DriftMonitor, MonitorDisplay
    >>> baseline, stream = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> monitor = DriftMonitor().fit(baseline)
    >>> state = monitor.update(stream)
    >>> display = MonitorDisplay(monitor).plot()
    """

    monitor: DriftMonitor

    def _draw(self, ax: "Axes") -> None:
        state, (rows, evidence) = self.monitor.state_, self.monitor.history_.T
        # Evidence soars after a change, and would flatten all that came before.
        ceiling = 1e4 * state.threshold
        ax.semilogy(rows, np.minimum(evidence, ceiling), color=X_COLOUR)
        ax.axhline(state.threshold, color=NEUTRAL, ls="--", label="threshold")
        if state.alarm_at is not None:
            label = f"alarm at row {state.alarm_at}"
            ax.axvline(state.alarm_at, color=Y_COLOUR, label=label)
        ax.set(xlabel="rows seen", ylabel="evidence of a change")
        if (evidence > ceiling).any():
            ax.set_ylim(top=ceiling / 2)
        ax.legend()
