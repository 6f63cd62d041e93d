"""Two-sample MMD tests with encoder kernels, compatible with scikit-learn."""

from ._core.insight.explanation import Explanation
from ._core.result import MMDTestResult
from ._estimators.aggregated import AggregatedMMDTest
from ._estimators.anisotropic import AnisotropicMMDTest
from ._estimators.autoencoder import Autoencoder
from ._estimators.encoder_kernel import EncoderKernelMMDTest
from ._estimators.gaussian import GaussianMMDTest
from ._persistence.files import load, save
from ._plot.explanations import AttributionDisplay, ExamplesDisplay, WitnessDisplay
from ._plot.results import (
    BandwidthPathDisplay,
    MonitorDisplay,
    NullDistributionDisplay,
    PowerCurveDisplay,
    SpectrumDisplay,
)
from ._workflow.approximation import ApproximationGaps, approximation_gaps
from ._workflow.monitor import DriftMonitor, MonitorState
from ._workflow.pairwise import pairwise_mmd
from ._workflow.power import PowerCurve, power_curve
from ._workflow.prediction import PowerPrediction, predict_power
from ._workflow.spectrum import kernel_spectrum
from ._workflow.stacking import stack_samples
from ._workflow.two_sample import explain_difference, two_sample_test

__version__ = "0.1.0"

__all__ = [
    "AggregatedMMDTest",
    "AnisotropicMMDTest",
    "ApproximationGaps",
    "AttributionDisplay",
    "Autoencoder",
    "BandwidthPathDisplay",
    "DriftMonitor",
    "EncoderKernelMMDTest",
    "ExamplesDisplay",
    "Explanation",
    "GaussianMMDTest",
    "MMDTestResult",
    "MonitorDisplay",
    "MonitorState",
    "NullDistributionDisplay",
    "PowerCurve",
    "PowerCurveDisplay",
    "PowerPrediction",
    "SpectrumDisplay",
    "WitnessDisplay",
    "approximation_gaps",
    "explain_difference",
    "kernel_spectrum",
    "load",
    "pairwise_mmd",
    "power_curve",
    "predict_power",
    "save",
    "stack_samples",
    "two_sample_test",
]
