"""Models of the transformers library as encoders."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sklearn_encmmd as mmd
from sklearn_encmmd import PretrainedEncoder
from sklearn_encmmd._encoders import pretrained

from ..commands import compare
from ..models import WORDS, image_model, sentences, text_model
from ..oracles import ALL, assert_uniform, make, simulate

pytestmark = pytest.mark.xdist_group("transformers")  # importing it takes seconds


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return image_model(tmp_path_factory.mktemp("vit"))


@pytest.fixture
def images(rng):
    """A reference and two samples; the second sample is darker."""
    pixels = rng.integers(256, size=(3, 40, 10, 12, 3), dtype=np.uint8)
    pixels[2] //= 2
    return [[Image.fromarray(image) for image in own] for own in pixels]


@pytest.mark.parametrize("classifier", [False, True])
def test_images_get_the_models_preprocessing_and_no_untrained_pooler(
    classifier, tmp_path, images
):
    from transformers import AutoImageProcessor, AutoModel

    folder = image_model(
        tmp_path, head="ForImageClassification" if classifier else "Model"
    )
    inputs = AutoImageProcessor.from_pretrained(folder)(images[0], return_tensors="pt")
    with torch.no_grad():
        output = AutoModel.from_pretrained(folder)(**inputs)
    expected = output.last_hidden_state[:, 0] if classifier else output.pooler_output
    state = torch.get_rng_state()
    pixels = np.array(images[0])
    for rows in (
        images[0],
        pixels,
        pixels / 255,
        pixels.transpose(0, 3, 1, 2).astype(float),
    ):
        assert_allclose(
            PretrainedEncoder(folder).fit_transform(rows), expected, atol=1e-5
        )
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", ALL)
def test_every_test_takes_images_and_is_saved_without_weights(
    kind, vit, images, tmp_path
):
    reference, X, Y = images
    test = make(kind, encoder=PretrainedEncoder(vit)).fit(reference)
    found = test.explain(X, Y)
    assert found.result.reject
    assert found.attributions.shape == (3, 10, 12)
    assert "unverified" in [note.code for note in found.result.notes]
    assert_allclose(found.witness(Y), found.witness_y, rtol=1e-3, atol=1e-5)
    mmd.save(test, tmp_path / "test")
    assert b"embeddings" not in np.load(tmp_path / "test")["manifest"].tobytes()
    assert b"embeddings" not in pickle.dumps(test)
    assert mmd.load(tmp_path / "test").test(X, Y).statistic == pytest.approx(
        found.result.statistic, rel=1e-4
    )


def test_jacobians_are_those_of_the_model_and_are_projected_if_large(
    vit, images, monkeypatch
):
    from transformers import AutoModel

    model = AutoModel.from_pretrained(vit)
    test = make("anisotropic", encoder=PretrainedEncoder(vit), n_references=30)
    point = torch.from_numpy(test.fit(images[0]).references_[:1])
    expected = torch.autograd.functional.jacobian(
        lambda x: model(x).pooler_output[0], point
    )
    assert_allclose(test.jacobians_[0], expected.flatten(1), atol=1e-5)

    monkeypatch.setattr(pretrained, "_MAX_JACOBIAN_VALUES", 10 * 8 * 192)
    result = test.fit(images[0]).test(*images[1:])
    assert test.jacobians_.shape == (10, 8, 192)
    assert "projected" in [note.code for note in result.notes]


@pytest.mark.parametrize("call", [mmd.two_sample_test, mmd.explain_difference])
@pytest.mark.parametrize("kind", ["encoder", "aggregated", "piped"])
def test_each_text_is_encoded_once(call, kind, bert, rng):
    X, Y = sentences(rng, 60), pd.Series(sentences(rng, 60, WORDS[6:]))
    encoder, counts = PretrainedEncoder(bert).fit(X), []
    test = (
        make_pipeline(encoder, make("aggregated"))
        if kind == "piped"
        else make(kind, encoder=encoder)
    )
    layer = encoder._model(text=True).network.embeddings
    with layer.register_forward_hook(lambda _, __, output: counts.append(len(output))):
        found = call(X, Y, test)
    assert getattr(found, "result", found).reject
    assert sum(counts) == len({*X, *Y})


def test_long_texts_are_noted_and_words_are_named(bert, rng):
    X, Y = sentences(rng, 40), [f"bank {text} {text}" for text in sentences(rng, 40)]
    found = mmd.explain_difference(
        X, Y, make("gaussian", encoder=PretrainedEncoder(bert))
    )
    assert "truncated" in [note.code for note in found.result.notes]
    assert found.terms[0][:3] == ("bank", 0, 1)


@pytest.fixture(scope="module")
def cropping(tmp_path_factory):
    """A model that sees only the middle 8 × 8 pixels of an image."""
    folder = image_model(tmp_path_factory.mktemp("cropping"))
    processor = {"image_processor_type": "BitImageProcessor", "do_resize": False}
    (folder / "preprocessor_config.json").write_text(
        json.dumps(processor | {"crop_size": 8})
    )
    return folder


@pytest.fixture
def stamped(rng):
    """Two samples of images. Half of the second have a stamp that `cropping` misses."""
    X, Y = rng.integers(200, size=(2, 40, 16, 16, 3), dtype=np.uint8)
    Y[::2, :3, :3] = 255
    return X, Y


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("files", [False, True])
def test_the_default_test_still_sees_the_pixels(files, frozen, cropping, stamped):
    X, Y = ([*map(Image.fromarray, own)] if files else own for own in stamped)
    model = PretrainedEncoder(cropping)
    model = FrozenEstimator(model.fit(X)) if frozen else model
    result = mmd.two_sample_test(X, Y, make("aggregated", encoder=model))
    members = {member.name: member.pvalue for member in result.members}
    assert result.pvalue < 0.01
    assert members["pixels"] < 0.01 < members["codes"]


def test_the_command_still_sees_the_pixels(cropping, stamped, tmp_path):
    for side, images in zip("ab", stamped, strict=True):
        (tmp_path / side).mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / side / f"{number}.png")
    found = compare(
        tmp_path / "a", tmp_path / "b", "--json", "--encoder", cropping
    ).json
    assert found["pvalue"] < 0.01


def test_the_default_test_still_sees_the_words(bert, rng):
    # The model knows neither of the two words.
    X, Y = ([f"{s} {word}" for s in sentences(rng, 60)] for word in ("pears", "plums"))
    test = make("aggregated", encoder=PretrainedEncoder(bert))
    found = mmd.explain_difference(X, Y, test)
    members = {member.name: member.pvalue for member in found.result.members}
    assert members["terms"] < 0.01 < members["codes"]
    assert found.result.pvalue < 0.01
    assert {term.term for term in found.terms[:2]} == {"pears", "plums"}


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
@pytest.mark.parametrize("whole", [4096, 64])
def test_each_row_keeps_its_own_codes(whole, container, vit, images, monkeypatch):
    monkeypatch.setattr("sklearn_encmmd._engine.pool.WHOLE_ROWS", whole)
    reference, X, Y = map(np.array, images)
    model = PretrainedEncoder(vit).fit(reference)
    members = [
        ("model", make("encoder", encoder=None, bandwidth=2.0, n_references=None)),
        ("pixels", make("gaussian", bandwidth=999.0)),
    ]
    test = make("aggregated", tests=members, encoder=model).fit(reference)
    result = test.test(container(X), container(Y))
    x, y = (
        np.exp(-(cdist(model.transform(own), model.transform(reference)) ** 2) / 8)
        for own in (X, Y)
    )
    expected = np.mean((x.mean(0) - y.mean(0)) ** 2)
    assert result.members[0].statistic == pytest.approx(expected, rel=1e-3)
    assert test.named_tests_.pixels.references_.shape[1:] == (10, 12, 3)
    with pytest.warns(UserWarning, match="No member uses the encoder"):
        test.set_params(tests=members[1:]).fit(reference)


@pytest.mark.slow
@pytest.mark.parametrize("text", [False, True])
def test_the_level_of_the_default_test_with_a_model(text, bert, vit):
    def trial(rng, seed):
        pixels = rng.integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
        rows = sentences(rng, 60) if text else [*map(Image.fromarray, pixels)]
        model = PretrainedEncoder(bert if text else vit, batch_size=64)
        test = make("aggregated", encoder=model, n_permutations=99, random_state=seed)
        if seed % 2:
            test.fit(rows[40:])
        return mmd.two_sample_test(rows[:15], rows[15:40], test).pvalue

    assert_uniform(simulate(trial, 300))


@pytest.mark.parametrize("kind", ["encoder", "aggregated"])
def test_the_monitor_takes_a_model(kind, bert, rng):
    test = make(kind, encoder=PretrainedEncoder(bert))
    monitor = mmd.DriftMonitor(test, random_state=0).fit(sentences(rng, 300))
    assert not monitor.update(sentences(rng, 50)).alarm
    assert monitor.update(sentences(rng, 50, WORDS[10:])).alarm


def test_what_a_model_cannot_take_is_named(bert, vit, images, rng, tmp_path):
    texts = sentences(rng, 20)
    for encoder, rows, message in [
        (PretrainedEncoder(bert), images[0], "takes text; got images"),
        (PretrainedEncoder(vit), texts, "takes images; got text.*pathlib"),
        (PretrainedEncoder(vit), rng.random((9, 5)), r"got rows of shape \(5,\)"),
        (PretrainedEncoder(vit), rng.normal(size=(9, 8, 8)), "Do not normalise"),
        (PretrainedEncoder(tmp_path), texts, "neither a folder with a config.json"),
        (PretrainedEncoder(bert, batch_size=0), texts, "batch_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            mmd.two_sample_test(rows, rows, make("encoder", encoder=encoder))
    with pytest.raises(ValueError, match="an encoder of text or categories has none"):
        make("anisotropic", encoder=PretrainedEncoder(bert)).fit(texts)


def test_a_raw_model_works_as_a_module(vit, rng):
    from transformers import AutoModel

    model, rows = AutoModel.from_pretrained(vit), rng.random((30, 3, 8, 8), np.float32)
    pooled = lambda batch: model(batch).pooler_output  # noqa: E731
    for kind in "encoder", "anisotropic":
        raw, wrapped = (make(kind, encoder=own).fit(rows) for own in (model, pooled))
        assert_array_equal(raw.transform(rows), wrapped.transform(rows))
