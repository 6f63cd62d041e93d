"""The classes that a file may name. Nothing else is ever built from one.

These names, and the attributes that each class stores, are the file format. To change
one, raise `VERSION` in files.py and add a migration.
"""

from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)
from torch import nn

from .._core.encoders import Encoder, FunctionEncoder
from .._core.fingerprints import Fingerprints
from .._core.images import ImageLayout
from .._core.kernels.euclidean import EuclideanKernel, Frame
from .._core.kernels.jacobian import JacobianKernel
from .._core.martingale import Cells, History, Martingale
from .._core.modules import ModuleEncoder
from .._core.statistics.references import Distances
from .._core.views.columns import Components, Joined, Level, Standardised
from .._core.views.pictures import Edges, ReconstructionError, Summaries
from .._core.views.scores import KernelScores
from .._estimators.aggregated import AggregatedMMDTest
from .._estimators.anisotropic import AnisotropicMMDTest
from .._estimators.autoencoder import Autoencoder
from .._estimators.defaults import DefaultMembers
from .._estimators.encoder_kernel import EncoderKernelMMDTest
from .._estimators.encoding import Fitted, Transform
from .._estimators.gaussian import GaussianMMDTest
from .._input.diagnostics import Scale
from .._workflow.monitor import DriftMonitor, Stream

CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(AggregatedMMDTest, AnisotropicMMDTest, EncoderKernelMMDTest, GaussianMMDTest),
        *(Autoencoder, DriftMonitor),
        *(DefaultMembers, Fitted, Transform, Scale, Fingerprints, ImageLayout),
        *(Encoder, FunctionEncoder, ModuleEncoder),
        *(Distances, EuclideanKernel, JacobianKernel, Frame),
        *(Standardised, Summaries, ReconstructionError, Level, KernelScores),
        Joined,  # only in version 1
        *(Components, Edges),  # since version 2
        *(Cells, History, Martingale, Stream),
        *(FrozenEstimator, Pipeline, PCA, TruncatedSVD),
        *(MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler),
    )
}

_CONVOLUTION = ("in_channels", "out_channels", "kernel_size", "stride", "padding")

# The layers of our own networks, with the arguments that rebuild each.
LAYERS: dict[str, tuple[type[nn.Module], tuple[str, ...]]] = {
    "Conv2d": (nn.Conv2d, _CONVOLUTION),
    "ConvTranspose2d": (nn.ConvTranspose2d, (*_CONVOLUTION, "output_padding")),
    "Linear": (nn.Linear, ("in_features", "out_features")),
    "Unflatten": (nn.Unflatten, ("dim", "unflattened_size")),
    "Flatten": (nn.Flatten, ()),
    "ELU": (nn.ELU, ()),
    "Sigmoid": (nn.Sigmoid, ()),
}
