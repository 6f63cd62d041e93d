"""The public names, which the package imports when one of them is first used."""

from . import mmd
from ._encoders.autoencoder import Autoencoder
from ._encoders.pretrained import PretrainedEncoder
from ._estimators.aggregated import AggregatedMMDTest
from ._estimators.anisotropic import AnisotropicMMDTest
from ._estimators.encoder_kernel import EncoderKernelMMDTest
from ._estimators.gaussian import GaussianMMDTest
from ._estimators.view import ViewMMDTest
from ._explain.explanation import Explanation
from ._history.timeline import Timeline, find_changes
from ._io.files import load, save
from ._monitor.monitor import DriftMonitor
from ._monitor.stream import MonitorState
from ._plot.explanations import AttributionDisplay, ExamplesDisplay, WitnessDisplay
from ._plot.results import (
    BandwidthPathDisplay,
    MonitorDisplay,
    NullDistributionDisplay,
    PowerCurveDisplay,
    SpectrumDisplay,
)
from ._questions.approximation import ApproximationGaps, approximation_gaps
from ._questions.closeness import equivalence_test, relative_test
from ._questions.copying import CopyingResult, copying_test
from ._questions.impact.question import ModelImpact, model_impact
from ._questions.kernel import kernel_spectrum, mmd_distance, pairwise_mmd
from ._questions.power import PowerComparison, PowerCurve, power_curve
from ._questions.prediction import PowerPrediction, predict_power
from ._questions.two_sample import explain_difference, stack_samples, two_sample_test
from ._verdicts.result import MMDTestResult

__all__ = [
    "AggregatedMMDTest",
    "AnisotropicMMDTest",
    "ApproximationGaps",
    "AttributionDisplay",
    "Autoencoder",
    "BandwidthPathDisplay",
    "CopyingResult",
    "DriftMonitor",
    "EncoderKernelMMDTest",
    "ExamplesDisplay",
    "Explanation",
    "GaussianMMDTest",
    "MMDTestResult",
    "ModelImpact",
    "MonitorDisplay",
    "MonitorState",
    "NullDistributionDisplay",
    "PowerComparison",
    "PowerCurve",
    "PowerCurveDisplay",
    "PowerPrediction",
    "PretrainedEncoder",
    "SpectrumDisplay",
    "Timeline",
    "ViewMMDTest",
    "WitnessDisplay",
    "approximation_gaps",
    "copying_test",
    "equivalence_test",
    "explain_difference",
    "find_changes",
    "kernel_spectrum",
    "load",
    "mmd",
    "mmd_distance",
    "model_impact",
    "pairwise_mmd",
    "power_curve",
    "predict_power",
    "relative_test",
    "save",
    "stack_samples",
    "two_sample_test",
]
