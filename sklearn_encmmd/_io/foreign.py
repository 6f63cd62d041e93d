"""The transformers of scikit-learn that a file may name."""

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
