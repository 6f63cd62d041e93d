"""Models of the transformers library as encoders."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

import sklearn_encmmd as mmd
from sklearn_encmmd import PretrainedEncoder
from sklearn_encmmd._representations import linearised

from .models import WORDS, image_model, sentences, text_model
from .oracles import ALL, make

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


@pytest.mark.parametrize("pooling", [None, "cls_token", "mean_tokens", "max_tokens"])
def test_text_is_pooled_as_the_model_says_whatever_its_padding(pooling, tmp_path, rng):
    from transformers import AutoModel, AutoTokenizer

    folder = text_model(tmp_path, pooling and f"pooling_mode_{pooling}")
    texts = sentences(rng, 7)
    model, tokenizer = (
        AutoModel.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    expected = []
    for text in texts:
        states = model(**tokenizer(text, return_tensors="pt"))[0][0].detach().numpy()
        code = {"cls_token": states[0], "max_tokens": states.max(0)}.get(
            pooling, states.mean(0)
        )
        expected.append(code / np.linalg.norm(code) if pooling else code)
    codes = PretrainedEncoder(folder, batch_size=3).fit_transform(texts)
    assert_allclose(codes, expected, atol=1e-5)


@pytest.mark.parametrize("classifier", [False, True])
def test_images_get_the_models_preprocessing_and_no_untrained_pooler(
    classifier, tmp_path, images
):
    from transformers import AutoImageProcessor, AutoModel

    folder = image_model(tmp_path, classifier)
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

    monkeypatch.setattr(linearised, "_MAX_JACOBIAN_VALUES", 10 * 8 * 192)
    result = test.fit(images[0]).test(*images[1:])
    assert test.jacobians_.shape == (10, 8, 192)
    assert "projected" in [note.code for note in result.notes]


@pytest.mark.parametrize("call", [mmd.two_sample_test, mmd.explain_difference])
@pytest.mark.parametrize("piped", [False, True])
def test_each_text_is_encoded_once(call, piped, bert, rng):
    X, Y = sentences(rng, 60), pd.Series(sentences(rng, 60, WORDS[6:]))
    encoder, counts = PretrainedEncoder(bert).fit(X), []
    test = (
        make_pipeline(encoder, make("aggregated"))
        if piped
        else make("encoder", encoder=encoder)
    )
    layer = encoder._model.network.embeddings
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


def test_the_monitor_takes_a_model(bert, rng):
    test = make("encoder", encoder=PretrainedEncoder(bert))
    monitor = mmd.DriftMonitor(test, random_state=0).fit(sentences(rng, 300))
    assert not monitor.update(sentences(rng, 50)).alarm
    assert monitor.update(sentences(rng, 50, WORDS[10:])).alarm


def test_a_repositorys_code_is_never_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ValueError, match="never runs a repository's code"):
        PretrainedEncoder(tmp_path).fit(["a cat"])
    assert not (tmp_path / "ran").exists()


def test_what_a_model_cannot_take_is_named(bert, vit, images, rng, tmp_path):
    texts = sentences(rng, 20)
    for encoder, rows, message in [
        (PretrainedEncoder(bert), images[0], "takes strings; got images"),
        (PretrainedEncoder(vit), texts, "takes a folder.*got text"),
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
