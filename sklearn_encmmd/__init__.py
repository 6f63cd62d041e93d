"""Two-sample MMD tests with encoder kernels, compatible with scikit-learn."""

from ._core.result import MMDTestResult
from ._estimators.aggregated import AggregatedMMDTest
from ._estimators.anisotropic import AnisotropicMMDTest
from ._estimators.autoencoder import Autoencoder
from ._estimators.encoder_kernel import EncoderKernelMMDTest
from ._estimators.gaussian import GaussianMMDTest
from ._workflow.pairwise import pairwise_mmd
from ._workflow.power import PowerCurve, power_curve
from ._workflow.stacking import stack_samples
from ._workflow.two_sample import two_sample_test

__version__ = "0.1.0"
