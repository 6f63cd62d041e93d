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

from .._backend.encoders import Encoder, FunctionEncoder
from .._backend.images import ImageLayout
from .._estimators.aggregated import AggregatedMMDTest
from .._estimators.anisotropic import AnisotropicMMDTest
from .._estimators.defaults import DefaultMembers
from .._estimators.encoder_kernel import EncoderKernelMMDTest
from .._estimators.gaussian import GaussianMMDTest
from .._kernels.euclidean import EuclideanKernel, Frame
from .._kernels.jacobian import JacobianKernel
from .._monitor.martingale import Cells, History, Martingale
from .._monitor.monitor import DriftMonitor, Stream
from .._monitor.scores import KernelScores
from .._representations.autoencoder import Autoencoder
from .._representations.encoding import Fitted, Transform
from .._representations.fingerprints import Fingerprints
from .._representations.modules import ModuleEncoder
from .._representations.views.columns import Components, Joined, Level, Standardised
from .._representations.views.pictures import Edges, ReconstructionError, Summaries
from .._run.diagnostics import Scale
from .._statistics.references import Distances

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
