"""Each kind of pretrained model gives its own codes, or is refused."""

import importlib.util
import json
import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sklearn_encmmd import PretrainedEncoder, two_sample_test

from ..models import image_model, sentence_model, sentences, siglip, text_model
from ..oracles import make

pytestmark = pytest.mark.xdist_group("transformers")  # importing it takes seconds

COMMIT = 40 * "a"


@pytest.fixture
def pixels(rng):
    return rng.integers(256, size=(5, 8, 8, 3), dtype=np.uint8)


def loaded(folder, part):
    import transformers

    model = transformers.AutoModel.from_pretrained(folder).requires_grad_(False)
    return model, getattr(transformers, part).from_pretrained(folder)


@pytest.mark.parametrize(
    ("family", "most"), [("Bert", 16), ("Roberta", 14), ("GPT2", 16)]
)
def test_a_text_is_the_mean_of_the_tokens_that_fit(family, most, tmp_path, rng):
    model, tokenizer = loaded(text_model(tmp_path, family), "AutoTokenizer")
    texts = [*sentences(rng, 6), " ".join(sentences(rng, 9))]
    expected = [
        model(torch.tensor([tokenizer(text).input_ids[:most]]))[0][0].mean(0)
        for text in texts
    ]
    # The empty texts fill one batch, and share the next.
    codes = PretrainedEncoder(tmp_path, batch_size=3).fit_transform([*texts, *4 * [""]])
    assert_allclose(codes, [*expected, *np.zeros((4, 12))], atol=1e-5)


@pytest.mark.parametrize("prompt", [None, "query"])
@pytest.mark.parametrize("pooling", ["cls", "weightedmean", ("max", "lasttoken")])
def test_sentence_transformers_get_their_own_codes(pooling, prompt, tmp_path, rng):
    from sentence_transformers import SentenceTransformer

    options = {"prompts": {"query": "the bank "}, "default_prompt_name": prompt}
    own = SentenceTransformer(str(sentence_model(tmp_path, pooling, **options)))
    texts = sentences(rng, 7)
    codes = PretrainedEncoder(tmp_path, batch_size=3).fit_transform(texts)
    assert_allclose(codes, [own.encode(text) for text in texts], atol=1e-5)


def test_sentence_transformers_take_long_and_empty_texts(tmp_path, rng):
    encoder = PretrainedEncoder(
        sentence_model(tmp_path, family="Roberta"), batch_size=1
    )
    X, Y = sentences(rng, 9), sentences(rng, 9)
    for extra, truncated in ([""], False), ([" ".join(X)], True):
        result = two_sample_test(X, Y + extra, make("gaussian", encoder=encoder))
        assert ("truncated" in [note.code for note in result.notes]) == truncated


def test_siglip_is_padded_as_it_was_in_training(tmp_path, rng):
    model, tokenizer = loaded(siglip(tmp_path), "AutoTokenizer")
    texts = sentences(rng, 7)
    tokens = tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt")
    codes = PretrainedEncoder(tmp_path, batch_size=3).fit_transform(texts)
    assert_allclose(codes, model.text_model(**tokens).pooler_output, atol=1e-5)


def test_without_a_class_token_all_patches_count(tmp_path, pixels):
    model, processor = loaded(image_model(tmp_path, "IJepa"), "AutoImageProcessor")
    states = model(**processor(list(pixels), return_tensors="pt")).last_hidden_state
    codes = PretrainedEncoder(tmp_path).fit_transform(pixels)
    assert_allclose(codes, states.mean(1), atol=1e-5)


def test_random_masking_is_refused_and_the_named_fix_works(tmp_path, pixels):
    with pytest.raises(ValueError, match=r"masks at random.*mask_ratio=0"):
        PretrainedEncoder(image_model(tmp_path / "masked", "ViTMAE", patch_size=1)).fit(
            pixels
        )
    folder = image_model(tmp_path / "whole", "ViTMAE", patch_size=1, mask_ratio=0.0)
    model, processor = loaded(folder, "AutoImageProcessor")
    states = model(**processor(list(pixels), return_tensors="pt")).last_hidden_state
    codes = PretrainedEncoder(folder).fit_transform(pixels)
    assert_allclose(codes, states[:, 0], atol=1e-5)


@pytest.mark.skipif(bool(importlib.util.find_spec("timm")), reason="timm is installed")
def test_a_checkpoint_of_timm_names_the_library(tmp_path, pixels):
    config = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": {}}
    (image_model(tmp_path) / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="pip install timm"):
        PretrainedEncoder(tmp_path).fit(pixels)


@pytest.mark.parametrize("build", [text_model, sentence_model, image_model])
@pytest.mark.parametrize("renamed", ["", "layer"])
def test_weights_that_would_stay_random_are_refused(renamed, build, tmp_path, pixels):
    from safetensors.torch import load_file, save_file

    path = build(tmp_path) / "model.safetensors"
    weights = {
        f"module.{key}" if renamed in key else key: value.clone()
        for key, value in load_file(path).items()
    }
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(ValueError, match="lacks weights"):
        PretrainedEncoder(tmp_path).fit(pixels if build is image_model else ["a cat"])


@pytest.mark.parametrize("family", ["Bert", "Roberta", "XLMRoberta", "T5", "GPT2"])
@pytest.mark.parametrize("build", [text_model, sentence_model])
def test_a_model_without_its_tokenizer_is_refused(build, family, tmp_path):
    for path in build(tmp_path, family=family).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ValueError, match="tokenizer's files are missing"):
        PretrainedEncoder(tmp_path).fit(["a cat"])


def cached(build, tmp_path, monkeypatch):
    """Put a model in the hub's cache, and return its name and its folder there."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    name, root = f"tests/{tmp_path.name}", tmp_path / f"models--tests--{tmp_path.name}"
    shutil.copytree(build(tmp_path / "built"), root / "snapshots" / COMMIT)
    return name, root / "snapshots" / COMMIT


@pytest.mark.parametrize(
    "file",
    [
        "modules.json",
        "tokenizer_config.json",
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
    ],
)
def test_offline_a_setting_that_is_not_cached_is_refused(file, tmp_path, monkeypatch):
    name, folder = cached(sentence_model, tmp_path, monkeypatch)
    (folder / file).unlink()
    with pytest.raises(ValueError, match=f"{file}.*not all in the cache"):
        PretrainedEncoder(name, revision=COMMIT).fit(["a cat"])


@pytest.mark.parametrize("build", [text_model, sentence_model])
def test_offline_a_whole_cache_is_enough(build, tmp_path, monkeypatch):
    name, folder = cached(build, tmp_path, monkeypatch)
    if build is text_model:  # this is how the cache records that a file does not exist
        (absent := folder.parents[1] / ".no_exist" / COMMIT).mkdir(parents=True)
        (absent / "modules.json").touch()
    assert_allclose(
        PretrainedEncoder(name, revision=COMMIT).fit_transform(["a cat"]),
        PretrainedEncoder(folder).fit_transform(["a cat"]),
    )


@pytest.mark.parametrize("build", [text_model, sentence_model])
@pytest.mark.parametrize("file", ["config.json", "modules.json"])
def test_a_repositorys_code_is_never_run(file, build, tmp_path):
    contents = {
        "config.json": {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}},
        "modules.json": [{"name": "0", "path": "", "type": "own.Step"}],
    }
    (build(tmp_path) / file).write_text(json.dumps(contents[file]))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ValueError, match="never runs a repository's code"):
        PretrainedEncoder(tmp_path).fit(["a cat"])
    assert not (tmp_path / "ran").exists()
