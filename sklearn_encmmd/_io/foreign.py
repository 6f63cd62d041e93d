"""The classes of other libraries that a file may name."""

from sklearn import (
    compose,
    decomposition,
    feature_selection,
    frozen,
    impute,
    pipeline,
    preprocessing,
    random_projection,
)
from sklearn.feature_extraction import text
from torch import nn

# We cannot say what their state is, so all their attributes are stored.
TRANSFORMERS: dict[str, type] = {
    name: getattr(module, name)
    for module, names in {
        compose: "ColumnTransformer make_column_selector",
        decomposition: "PCA TruncatedSVD",
        feature_selection: "VarianceThreshold",
        frozen: "FrozenEstimator",
        impute: "KNNImputer MissingIndicator SimpleImputer",
        pipeline: "FeatureUnion Pipeline",
        preprocessing: "Binarizer FunctionTransformer KBinsDiscretizer MaxAbsScaler "
        "MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures "
        "PowerTransformer QuantileTransformer RobustScaler StandardScaler TargetEncoder",
        random_projection: "GaussianRandomProjection",
        text: "CountVectorizer HashingVectorizer TfidfTransformer TfidfVectorizer",
    }.items()
    for name in names.split()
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
