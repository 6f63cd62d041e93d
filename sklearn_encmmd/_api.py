"""The public names, which the package imports when one of them is first used."""

from ._estimators.aggregated import AggregatedMMDTest
from ._estimators.anisotropic import AnisotropicMMDTest
from ._estimators.encoder_kernel import EncoderKernelMMDTest
from ._estimators.gaussian import GaussianMMDTest
from ._estimators.view import ViewMMDTest
from ._explain.explanation import Explanation
from ._functions.closeness import equivalence_test, mmd_distance, relative_test
from ._functions.pairwise import pairwise_mmd
from ._functions.stacking import stack_samples
from ._functions.two_sample import explain_difference, two_sample_test
from ._hypotheses.result import MMDTestResult
from ._io.files import load, save
from ._monitor.monitor import DriftMonitor, MonitorState
from ._planning.approximation import ApproximationGaps, approximation_gaps
from ._planning.power import PowerCurve, power_curve
from ._planning.prediction import PowerPrediction, predict_power
from ._planning.spectrum import kernel_spectrum
from ._plot.explanations import AttributionDisplay, ExamplesDisplay, WitnessDisplay
from ._plot.results import (
    BandwidthPathDisplay,
    MonitorDisplay,
    NullDistributionDisplay,
    PowerCurveDisplay,
    SpectrumDisplay,
)
from ._representations.autoencoder import Autoencoder
from ._representations.pretrained import PretrainedEncoder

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
    "PretrainedEncoder",
    "SpectrumDisplay",
    "ViewMMDTest",
    "WitnessDisplay",
    "approximation_gaps",
    "equivalence_test",
    "explain_difference",
    "kernel_spectrum",
    "load",
    "mmd_distance",
    "pairwise_mmd",
    "power_curve",
    "predict_power",
    "relative_test",
    "save",
    "stack_samples",
    "two_sample_test",
]
