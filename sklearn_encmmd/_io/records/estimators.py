"""The classes that a file may name, and the functions between each and its record.

docs/format.rst describes every record. The code behind them may be renamed or rearranged at
will. To change a record itself, raise `VERSION` in files.py and write a migration.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
from sklearn.base import BaseEstimator
from sklearn.feature_extraction import text

from ..._encoders.autoencoder import Autoencoder
from ..._encoders.fingerprints import Fingerprints
from ..._encoders.pretrained import PretrainedEncoder
from ..._encoders.reference import unfrozen
from ..._engine.codes import Encoder
from ..._estimators.aggregated import AggregatedMMDTest
from ..._estimators.anisotropic import AnisotropicMMDTest
from ..._estimators.encoder_kernel import EncoderKernelMMDTest
from ..._estimators.gaussian import GaussianMMDTest
from ..._estimators.single_kernel import SingleKernelTest
from ..._estimators.view import ViewMMDTest
from ..._monitor.monitor import DriftMonitor
from ..._run.learning import Test
from . import Record, Shared, data, kernels
from .monitor import describe_monitor, restore_monitor


@dataclass(frozen=True)
class Stored:
    """How a public class is stored, besides its parameters."""

    cls: type[BaseEstimator]
    public: str  # These attributes are stored as they are, if the estimator has them.
    private: str = ""  # The two functions account for these, and any other is refused.
    describe: Callable[[Any], Record] = lambda estimator: {}
    restore: Callable[[Record, Any], None] = lambda record, estimator: None

    def to_record(self, estimator: BaseEstimator) -> Record:
        held, public = vars(estimator), self.public.split()
        known = {*estimator.get_params(deep=False), *public, *self.private.split()}
        if added := sorted(held.keys() - known):
            raise TypeError(f"a {self.cls.__name__} with the added attributes {added}")
        record = {name: held[name] for name in public if name in held}
        if "n_features_in_" in record:
            record |= self.describe(estimator)
        if "_replaced" in held:  # Even an unfitted test knows what a search has set.
            record["replaced"] = held["_replaced"]
        return record

    def from_record(self, parameters: Record, record: Record) -> BaseEstimator:
        """Undo `to_record`. Parameters that are newer than the file take their defaults."""
        estimator = self.cls(**parameters)
        for name in record.keys() & self.public.split():
            setattr(estimator, name, record[name])
        if "n_features_in_" in record:
            self.restore(record, estimator)
        if "replaced" in record:
            estimator._replaced = record["replaced"]
        return estimator


def _describe_test(test: Test, engine: Encoder | None = None) -> Record:
    return {
        "data": Shared(test._memory, data.describe_data),
        "encoding": Shared(engine, kernels.describe_encoding) if engine else None,
    }


def _restore_test(record: Record, test: Test) -> None:
    test._memory = record["data"].restore(data.restore_data)


def _restore_engine(record: Record, test: Test) -> Encoder:
    return record["encoding"].restore(kernels.restore_encoding, unfrozen(test.encoder_))


def _describe_kernel_test(test: SingleKernelTest) -> Record:
    engine, is_linearised = test._distances.encoder, False
    if isinstance(test, AnisotropicMMDTest) and type(engine) is Encoder:
        # The kernel takes the rows themselves, so any encoder acts through its Jacobians.
        is_linearised = test.encoder_ != "passthrough"
        engine = test._linearised if is_linearised else engine
    kernel = kernels.describe_kernel(test._distances, has_references=True)
    return _describe_test(test, engine) | {
        "kernel": kernel,
        "linearised": is_linearised,
    }


def _restore_kernel_test(record: Record, test: SingleKernelTest) -> None:
    _restore_test(record, test)
    engine = _restore_engine(record, test)
    if isinstance(test, AnisotropicMMDTest):
        test._linearised = engine
    engine = Encoder() if record["linearised"] else engine
    test._distances = kernels.restore_kernel(record["kernel"], engine, test.references_)


def _describe_view(test: ViewMMDTest) -> Record:
    assert test._sources is not None
    return _describe_test(test, test._sources.encoder)


def _restore_view(record: Record, test: ViewMMDTest) -> None:
    _restore_test(record, test)
    engine = _restore_engine(record, test) if record["encoding"] else None
    test._keep_sources(test._memory.schema.layout, engine)


def _describe_autoencoder(autoencoder: Autoencoder) -> Record:
    prints = data.describe_fingerprints(autoencoder._fingerprints)
    return data.describe_schema(autoencoder._schema) | {"fingerprints": prints}


def _restore_autoencoder(record: Record, autoencoder: Autoencoder) -> None:
    autoencoder._schema = data.restore_schema(record)
    autoencoder._fingerprints = Fingerprints(**record["fingerprints"])


_INPUT = "n_features_in_ feature_names_in_"

ESTIMATORS = {
    stored.cls.__name__: stored
    for stored in [
        *(
            Stored(
                cls,
                f"{_INPUT} encoder_ references_ bandwidth_",
                "_memory _replaced _distances _linearised",
                _describe_kernel_test,
                _restore_kernel_test,
            )
            for cls in (AnisotropicMMDTest, EncoderKernelMMDTest, GaussianMMDTest)
        ),
        Stored(
            ViewMMDTest,
            f"{_INPUT} encoder_",
            "_memory _replaced _sources",
            _describe_view,
            _restore_view,
        ),
        Stored(
            AggregatedMMDTest,
            f"{_INPUT} encoder_ tests_ weights_",
            "_memory _replaced",
            _describe_test,
            _restore_test,
        ),
        Stored(
            Autoencoder,
            f"{_INPUT} encoder_ decoder_ n_components_ n_iter_ loss_curve_ "
            "validation_loss_curve_",
            "_schema _fingerprints",
            _describe_autoencoder,
            _restore_autoencoder,
        ),
        Stored(PretrainedEncoder, "revision_ white_"),
        Stored(
            DriftMonitor,
            f"{_INPUT} test_",
            "_schema _scorer _names _cells _start _ties _stream _calibration "
            "_checksums _periods _kept _explanation",
            describe_monitor,
            restore_monitor,
        ),
    ]
}


# We cannot say what the state of scikit-learn's transformers is, so all their attributes
# are stored.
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
