import json
import os
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from torch import nn

import sklearn_encmmd
from sklearn_encmmd import Autoencoder, DriftMonitor, load, save
from sklearn_encmmd._io.files import VERSION, _checksum
from sklearn_encmmd._io.records.estimators import ESTIMATORS, TRANSFORMERS

from .. import stored
from ..oracles import ALL, make

NEED_ARGUMENTS = {
    *("ColumnTransformer", "FeatureUnion", "FrozenEstimator", "Pipeline"),
    "make_column_selector",
}
CURRENT = stored.FIXTURES / f"version-{VERSION}"
EVERY_FILE = sorted(stored.FIXTURES.glob("*/*.npz"))
PACKAGE = Path(sklearn_encmmd.__file__).parent
# The keys whose values say what kind of record holds them, and the keys that are a user's.
TAGS = "from", "by", "of"
NAMED_BY_USERS = "tensors", "weights", "weights_", "replaced"


def untrained():
    return nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 3))


@pytest.fixture
def path(tmp_path, data):
    save(make("encoder").fit(data[0]), path := tmp_path / "test.npz")
    return path


def manifest_of(path):
    with np.load(path) as arrays:
        return json.loads(arrays["manifest"].tobytes())


def rewrite(path, manifest):
    with np.load(path) as file:
        arrays = dict(
            file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        )
    np.savez(path, **arrays | {"checksum": _checksum(arrays)})


def fields(node, place):
    """Yield the place of each field within a node, and the value of each tag."""
    if isinstance(node, list):
        for item in node:
            yield from fields(item, place)
    elif isinstance(node, dict) and node["type"] == "dict":
        for key, item in node["items"].items():
            yield (*place, key, item) if key in TAGS else (*place, key)
            if key not in NAMED_BY_USERS:
                yield from fields(item, (*place, key))


def schema(path):
    """Return the fields that a file stores for our classes and for modules."""
    found = set()
    for entry in manifest_of(path)["instances"]:
        if (name := entry.get("class", "shared")) not in TRANSFORMERS:
            for part in entry.keys() - {"class"}:
                found.update(fields(entry[part], (name, part)))
    return found


@pytest.mark.parametrize("name", stored.NAMES)
def test_round_trip_in_the_current_format(name, tmp_path):
    save(estimator := stored.fitted(name), path := tmp_path / "saved")
    loaded = load(path, encoder=untrained())
    assert stored.answer(name, loaded) == stored.answer(name, estimator)
    assert repr(clone(loaded)).count("(") == repr(estimator).count("(")
    # If this fails, the format has changed: raise VERSION and write a migration.
    assert schema(path) == schema(CURRENT / f"{name.replace(' ', '-')}.npz")


@pytest.mark.parametrize(
    "path",
    EVERY_FILE,
    ids=lambda p: f"{p.parent.name}/{p.stem}",
)
def test_files_of_every_version_still_load(path, tmp_path):
    name = path.stem.replace("-", " ")
    expected = json.loads((path.parent / "answers.json").read_text())[name]
    save(loaded := load(path, untrained()), tmp_path / "again")
    for estimator in loaded, load(tmp_path / "again", untrained()):
        assert_allclose(stored.answer(name, estimator), expected, rtol=1e-4, atol=1e-6)


def test_a_file_names_only_public_classes_and_the_fixtures_name_them_all():
    exported = {name: getattr(sklearn_encmmd, name) for name in sklearn_encmmd.__all__}
    public = {
        name
        for name, value in exported.items()
        if isinstance(value, type) and issubclass(value, BaseEstimator)
    }
    named = {
        entry["class"]
        for path in CURRENT.glob("*.npz")
        for entry in manifest_of(path)["instances"]
        if "class" in entry
    }
    assert named - TRANSFORMERS.keys() - {"module"} == public == ESTIMATORS.keys()


def test_the_fixtures_hold_every_kind_of_record():
    source = "".join(p.read_text("utf-8") for p in PACKAGE.glob("_io/records/*.py"))
    written = set(re.findall(rf'"({"|".join(TAGS)})": "([a-z ]+)"', source))
    held = {field[-2:] for path in CURRENT.glob("*.npz") for field in schema(path)}
    assert written
    assert written <= held


def test_the_manual_describes_every_field():
    manual = (stored.FIXTURES.parent.parent / "docs/format.rst").read_text("utf-8")
    words = {
        field[-1]
        for path in CURRENT.glob("*.npz")
        for field in schema(path)
        if field[1] != "parameters" and not field[-1].endswith("_")
    }
    assert {word for word in words if f"``{word}``" not in manual} == set()


@pytest.mark.parametrize("name", ["to_format_3.py", "to_format_4.py"])
def test_migrations_import_nothing_of_ours(name):
    source = (PACKAGE / "_io" / name).read_text("utf-8")
    assert not re.search(r"^\s*(from|import) (\.|sklearn_encmmd)", source, re.MULTILINE)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_members_share_their_data_and_encoder(version, tmp_path):
    monitor = load(stored.FIXTURES / f"version-{version}" / "image-monitor.npz")
    test = monitor.test_
    encoder = test.named_tests_.encoder._distances.encoder
    for _, member in test.tests_:
        assert member._memory is test._memory
        assert member._sources is None or member._sources.encoder is encoder
    assert test._memory.schema.kind == "images"
    assert monitor._scorer.views[0].distances is test.named_tests_.encoder._distances
    assert {"_calibration", "_checksums", "_periods"} <= vars(monitor).keys()
    save(monitor, tmp_path / "saved")
    entries = manifest_of(tmp_path / "saved")["instances"]
    assert sum("shared" in entry for entry in entries) == 2


@pytest.mark.parametrize(
    ("name", "shape"),
    [("image-files", (1, 4, 4)), ("image-files-model", (3, 8, 8)), ("module", None)],
)
def test_old_tests_without_views_know_whether_rows_are_images(name, shape):
    test = load(stored.FIXTURES / "version-3" / f"{name}.npz", untrained())
    layout = test._memory.schema.layout
    assert (layout and layout.shape) == shape


def test_loading_runs_no_pretrained_model(monkeypatch):
    monkeypatch.delattr(sklearn_encmmd.PretrainedEncoder, "_model")
    for name in "image-files-model", "image-files-beside":
        assert load(CURRENT / f"{name}.npz").encoder_.white_ == 1


def test_a_test_that_no_longer_uses_jacobians(data, tmp_path):
    test = make("anisotropic").fit(data[0])
    test.set_params(encoder=None, covariance="local_pca").fit(data[0])
    save(test, tmp_path / "saved")
    assert_array_equal(
        load(tmp_path / "saved").transform(data[1]), test.transform(data[1])
    )


def test_attributes_that_no_record_holds_are_refused(data, tmp_path):
    monitor = DriftMonitor(make("gaussian")).fit(data[0])
    monitor.test_.owner = "me"
    with pytest.raises(
        TypeError, match=r"DriftMonitor\.test_: .*attributes \['owner'\]"
    ):
        save(monitor, tmp_path / "saved")


@pytest.mark.parametrize("kind", ALL)
def test_default_encoders_need_no_architecture(kind, digits, tmp_path):
    reference, X, Y = digits[0][:90].reshape(3, 30, 8, 8)
    test = make(kind, encoder=None).fit(reference)
    save(test, tmp_path / "saved")
    loaded = load(tmp_path / "saved")
    assert_array_equal(
        loaded.test(X, Y).null_distribution, test.test(X, Y).null_distribution
    )
    with pytest.warns(UserWarning, match="refitted"):
        loaded.test(reference, Y)


@pytest.mark.slow
def test_a_new_process_gives_the_same_result(tmp_path):
    save(monitor := stored.fitted("image monitor"), tmp_path / "saved")
    code = (
        "import sys; from sklearn_encmmd import load; from tests.stored import answer;"
        "print(answer('image monitor', load(sys.argv[1])))"
    )
    root = stored.FIXTURES.parent.parent
    output = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "saved"], cwd=root
    )
    assert json.loads(output) == stored.answer("image monitor", monitor)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_buffers_dtypes_and_several_modules(dtype, data, tmp_path):
    def build():
        return nn.Sequential(nn.Linear(6, 2), nn.BatchNorm1d(2))

    normalised = build()
    normalised(torch.randn(20, 6) + 3)
    members = [
        ("a", make("encoder", encoder=normalised.to(dtype))),
        ("b", make("encoder")),
    ]
    save(test := make("aggregated", tests=members).fit(data[0]), tmp_path / "saved")
    weights = (given := build())[0].weight.clone()
    loaded = load(tmp_path / "saved", [untrained(), given])
    assert loaded.test(*data[1:]).members == test.test(*data[1:]).members
    assert torch.equal(given[0].weight, weights)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (None, r"Sequential.*load\(path, encoder=module\)"),
        (nn.Linear(6, 3), "do not fit"),
        (
            nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 3)),
            "same activations",
        ),
        (nn.Linear, "instance of a torch module"),
    ],
)
def test_the_architecture_must_match(encoder, message, path):
    with pytest.raises(ValueError, match=message):
        load(path, encoder)


def test_what_needs_code_is_refused_by_name(path, data):
    before = path.read_bytes()
    test = make("encoder", encoder=KernelPCA(2)).fit(data[0])
    with pytest.raises(TypeError, match=r"MMDTest\.encoder: it is a KernelPCA.*pickle"):
        save(test, path)
    with pytest.raises(NotFittedError):
        save(Autoencoder(), path)
    assert path.read_bytes() == before
    assert pickle.loads(pickle.dumps(test)).bandwidth_ == test.bandwidth_


def test_an_interrupted_write_leaves_the_old_file(path, data, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(make("gaussian").fit(data[0]), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_truncated_and_corrupted_files(share, path):
    content = path.read_bytes()
    cut = int(share * len(content))
    for damaged in content[:cut], content[:300] + b"\0" * 9 + content[309:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path, untrained())


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(pickle.dumps(Autoencoder())),
        lambda path: np.savez(path, weights=np.ones(3)),
        lambda path: torch.save(untrained(), path),
    ],
)
def test_foreign_files(write, path):
    write(path)
    with pytest.raises(ValueError, match=r"not written by sklearn_encmmd\.save"):
        load(path)


def test_any_altered_entry_is_refused(path):
    with np.load(path) as file:
        arrays = dict(file)
    for name, array in arrays.items():
        altered = array.copy()
        if name == "manifest":
            altered = np.frombuffer(array.tobytes().replace(b"999", b"998"), np.uint8)
        else:
            altered.flat[0] = "0" if name == "checksum" else array.flat[0] + 1
        np.savez(path, **arrays | {name: altered})
        with pytest.raises(ValueError, match="do not match their checksum"):
            load(path, untrained())


@pytest.mark.parametrize("name", sorted(TRANSFORMERS.keys() - NEED_ARGUMENTS))
def test_each_listed_transformer_is_stored_whole(name, tmp_path, rng):
    rows = rng.integers(9, size=(90, 4)).astype(float)
    step = TRANSFORMERS[name]()
    if "Vectorizer" in name:
        rows = [" ".join(f"word{value:.0f}" for value in row) for row in rows]
    elif name in ("KNNImputer", "MissingIndicator", "SimpleImputer"):
        rows[rows == 3] = np.nan
    sizes = {"n_features": 8, "n_quantiles": 9, "n_components": 2, "max_features": 7}
    step.set_params(**{key: sizes[key] for key in sizes.keys() & step.get_params()})
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(step, make("gaussian")).fit(rows, np.arange(90) % 2)
    save(pipeline, tmp_path / "saved")
    loaded = load(tmp_path / "saved")
    assert joblib.hash(loaded[0].transform(rows)) == joblib.hash(step.transform(rows))
    assert repr(loaded) == repr(pipeline)


def test_the_members_of_an_old_default_test_can_be_reused():
    test = load(stored.FIXTURES / "version-2" / "wide-monitor.npz").test_
    assert (test.weights_["ranks"], len(test.tests_)) == (6, 10)
    again = make("aggregated", tests=test.tests_, weights=test.weights_)
    X, Y = stored.rows("wide", 1), stored.rows("wide", 2)
    results = [
        fitted.set_params(random_state=0).test(X, Y)
        for fitted in (test, again.fit(stored.rows("wide", 0)))
    ]
    # The views learn from the samples alone.
    assert [m[:3] for m in results[0].members[2:]] == [
        m[:3] for m in results[1].members[2:]
    ]


def test_newer_files(path):
    rewrite(path, manifest_of(path) | {"version": VERSION + 1})
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        load(path)


def test_a_file_cannot_name_other_classes_or_hold_a_pickle(path):
    manifest = manifest_of(path)
    manifest["instances"][0]["class"] = "pathlib.Path"
    rewrite(path, manifest)
    with pytest.raises(ValueError, match=r"damaged.*pathlib"):
        load(path, untrained())
    np.savez(path, manifest=np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        load(path)


class Scaled(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.weights, self.activation = torch.randn(6, 3), activation

    def forward(self, rows):
        return self.activation(rows @ self.weights)


def test_architectures_that_differ_only_in_behaviour(data, tmp_path):
    members = [
        (str(f), make("encoder", encoder=Scaled(f))) for f in (nn.ReLU(), nn.Tanh())
    ]
    reference, X, Y = (50 * rows for rows in data)
    save(test := make("aggregated", tests=members).fit(reference), tmp_path / "saved")
    loaded = load(tmp_path / "saved", [Scaled(nn.Tanh()), Scaled(nn.ReLU())])
    assert loaded.test(X, Y).members == test.test(X, Y).members
    with pytest.raises(ValueError, match="same activations"):
        load(tmp_path / "saved", [Scaled(nn.ReLU6()), Scaled(nn.Tanh())])
    with pytest.raises(ValueError, match="lazy or meta"):
        load(tmp_path / "saved", nn.LazyLinear(3))


def test_what_was_saved_for_a_gpu_loads_without_one(data, tmp_path, monkeypatch):
    monitor = stored.fitted("image monitor")
    monitor.test_.set_params(device="cuda")
    save(monitor, tmp_path / "saved")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="will use the CPU"):
        assert load(tmp_path / "saved").update(stored.rows("image", 2)).n_rows == 48


def test_a_default_test_from_before_the_budget_still_sees_all_rows():
    assert load(stored.FIXTURES / "version-3" / "table.npz").max_rows is None
