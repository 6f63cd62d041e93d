"""Pretrained models: finding one, refusing it if its codes are unsound, and running it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._engine.devices import CPU
from .._extras import import_extra
from .._notes import note
from .._torch_modes import OwnGenerator, full_precision
from .modules import on_device

_MAX_TOKENS = 8192  # for a model that states no limit
_TEXTS = ["a cat", "the dog ran under the tree"]

# The libraries fall back on defaults, in silence, for any of these that they cannot find.
_TEXT_SETTINGS = ["tokenizer_config.json", "modules.json"]
_SENTENCE_SETTINGS = ["sentence_bert_config.json", "config_sentence_transformers.json"]


class Model(ABC):
    """A network on the CPU, with its own preprocessing and pooling."""

    examples: Any = _TEXTS  # two rows on which to try the model

    @abstractmethod
    def embed(self, batch: Any, device: torch.device, /) -> Tensor:
        """Return the codes of a batch of texts, or of preprocessed images."""


def resolve_revision(name: str, revision: str | None) -> str | None:
    """Return the commit that a hub model's revision stands for; None for a folder."""
    if (Path(name) / "config.json").is_file():
        return None
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        config = hub.hf_hub_download(name, "config.json", revision=revision)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{name!r} is neither a folder with a config.json nor a model that the hub "
            f"serves at revision {revision or 'main'!r}. Check the name and the connection."
        ) from error
    return Path(config).parent.name


def load_model(name: str, revision: str | None, text: bool) -> Model:
    """Return a model of text or of images, which stays in memory for the next calls."""
    files = Path(name).glob("*") if revision is None else ()
    last_change = max((file.stat().st_mtime_ns for file in files), default=0)
    return _load(name, revision, text, last_change)


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, text: bool, last_change: int) -> Model:
    """Load a model and try it. `last_change` keeps a changed folder out of the cache."""
    kind: Callable[..., Model] = TextModel if text else ImageModel
    if text and (_fetch(name, revision, _TEXT_SETTINGS) / "modules.json").is_file():
        _fetch(name, revision, _SENTENCE_SETTINGS)
        kind = SentenceModel
    with torch.inference_mode(False), torch.no_grad(), full_precision(CPU):
        # Weights that a checkpoint lacks are drawn at random. Many are never used, so what
        # counts is whether the codes depend on the seed.
        reseeded = _build(kind, name, revision, seed=1)
        rows = reseeded.examples
        with OwnGenerator(0):
            expected = reseeded.embed(rows, CPU)
        del reseeded
        model = _build(kind, name, revision, seed=0)
        with OwnGenerator(0):
            codes, alone = model.embed(rows, CPU), model.embed(rows[:1], CPU)
    tolerance = 1e-3 * (codes[0] - codes[1]).abs().max() + 1e-5 * codes.abs().max()
    if (codes - expected).abs().max() > tolerance:
        raise ValueError(
            f"The checkpoint of {name!r} lacks weights that its codes depend on, so they "
            "would be random. Their names may have a prefix, such as DataParallel's "
            "'module.': save the model itself again, with save_pretrained."
        )
    if (codes[0] - alone[0]).abs().max() > tolerance:
        raise ValueError(
            f"{name!r} gives the same row different codes: it masks at random, or depends "
            "on the rest of its batch. Turn that off in a saved copy, as with mask_ratio=0 "
            "for ViT-MAE, or choose another model."
        )
    return model


def _build(kind: Callable, name: str, revision: str | None, seed: int) -> Model:
    try:
        with OwnGenerator(seed):
            return kind(name, revision)
    except (ImportError, OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        if "trust_remote_code" in reason:
            reason = (
                "it needs code of its own, and PretrainedEncoder never runs a repository's "
                "code. You can load a model yourself and pass it as the encoder."
            )
        raise ValueError(f"The model {name!r} cannot be used: {reason}") from error


def _fetch(name: str, revision: str | None, files: list[str]) -> Path:
    """Return a model's folder, with each of these files in it that the model has."""
    if revision is None:
        return Path(name)
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        folder = hub.snapshot_download(name, revision=revision, allow_patterns=files)
        # Offline, a file is known not to exist only if the cache has a record of that, or
        # the model's list of files, which the download has then been checked against.
        cached = [hub.try_to_load_from_cache(name, f, revision=revision) for f in files]
        if None in cached:
            hub.get_cached_repo_tree(name, revision=revision)
    except (OSError, hub.errors.CachedRepoTreeNotFoundError) as error:
        raise ValueError(
            f"The codes of {name!r} depend on its {' and '.join(files)}, which are not all "
            "in the cache, and the hub cannot be reached. Connect once, or pass a folder "
            "that holds the whole model."
        ) from error
    return Path(folder)


class ImageModel(Model):
    """A model of the transformers library that takes images."""

    def __init__(self, name: str, revision: str | None):
        self.network, missing = _load_network(name, revision, "images")
        self.processor = _load_part("AutoImageProcessor", name, revision)
        # Without trained weights for it, the pooler's output is noise.
        self.has_pooler = not any("pooler" in weight for weight in missing)
        self.has_class_token = any(
            weight.endswith(("cls_token", "class_embedding"))
            for weight, _ in self.network.named_parameters()
        )
        sides = np.broadcast_to(getattr(self.network.config, "image_size", 224), 2)
        noise = np.random.default_rng(0).integers(256, size=(*sides, 3), dtype=np.uint8)
        self.examples = self.preprocess([noise, noise // 2])

    def preprocess(self, images: list) -> Tensor:
        return self.processor(images, return_tensors="pt")["pixel_values"].float()

    def embed(self, pixels: Tensor, device: torch.device) -> Tensor:
        network, pixels = on_device(self.network, device), pixels.to(device)
        output = getattr(network, "get_image_features", network)(pixel_values=pixels)
        if isinstance(output, Tensor):
            return output
        if self.has_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        states = output["last_hidden_state"]
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)


class TextModel(Model):
    """A model of the transformers library that takes text."""

    def __init__(self, name: str, revision: str | None):
        network, _ = _load_network(name, revision, "text")
        has_decoder = network.config.is_encoder_decoder
        self.name = name
        self.network = network.get_encoder() if has_decoder else network
        self.tokenizer = _load_part("AutoTokenizer", name, revision)
        _require_vocabulary(self.tokenizer)
        self.tokenizer.padding_side = "right"
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        stated = min(_MAX_TOKENS, self.tokenizer.model_max_length)
        self.max_tokens = _most_tokens(network, stated)

    def embed(self, texts: list[str], device: torch.device) -> Tensor:
        network, most = on_device(self.network, device), self.max_tokens
        ids = self.tokenizer(texts, truncation=True, max_length=most + 1)["input_ids"]
        longest = max(map(len, ids))
        if longest > most:
            _note_truncation(self.name, most)
        # Models of both images and text may pool the last place, even if it is padding.
        is_joint = hasattr(network, "get_text_features")
        tokens = self.tokenizer(
            texts,
            padding="max_length",
            truncation=True,
            max_length=most if is_joint else min(most, max(1, longest)),
            return_tensors="pt",
        ).to(device)
        if is_joint:
            output = network.get_text_features(**tokens)
            return output if isinstance(output, Tensor) else output["pooler_output"]
        states = network(**tokens)["last_hidden_state"]
        mask = tokens["attention_mask"][:, :, None]
        return (states * mask).sum(1) / mask.sum(1).clamp_min(1)


class SentenceModel(Model):
    """A model of sentence-transformers, which that library loads and runs."""

    def __init__(self, name: str, revision: str | None):
        library = import_extra("sentence_transformers", "pretrained")
        network = library.SentenceTransformer(
            name,
            revision=revision,
            device="cpu",
            trust_remote_code=False,
            # Without this, the library asks the hub about a folder's name.
            local_files_only=revision is None,
        )
        self.name, self.network = name, network.float().eval()
        inner = network.transformers_model
        if inner is not None:
            _require_vocabulary(network.tokenizer)
            network.max_seq_length = _most_tokens(inner, network.max_seq_length)

    def embed(self, texts: list[str], device: torch.device) -> Tensor:
        network = on_device(self.network, device)
        prompt = network.prompts.get(network.default_prompt_name)
        width = network.preprocess(texts, prompt)["input_ids"].shape[-1]
        if width >= network.max_seq_length:
            _note_truncation(self.name, width)
        # Empty texts may have no tokens, and no network takes a batch without any.
        batch = texts if width else [*texts, *_TEXTS]
        codes = network.encode(
            batch,
            batch_size=len(batch),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        return codes[: len(texts)]


def _load_part(kind: str, name: str, revision: str | None, **options: bool) -> Any:
    loader = getattr(import_extra("transformers", "pretrained"), kind)
    return loader.from_pretrained(
        name, revision=revision, trust_remote_code=False, **options
    )


def _load_network(name: str, revision: str | None, given: str) -> tuple[Any, set[str]]:
    """Return a network of "images" or "text", and the weights that its checkpoint lacks."""
    network, report = _load_part("AutoModel", name, revision, output_loading_info=True)
    main = network.main_input_name
    takes = {
        "images": main == "pixel_values" or hasattr(network, "get_image_features"),
        "text": main == "input_ids" or hasattr(network, "get_text_features"),
    }
    if not takes[given]:
        wanted = next(filter(takes.get, takes), "neither images nor text")
        raise ValueError(
            f"it takes {wanted}; got {given}. Choose another model. Images must be a folder "
            "as a pathlib.Path, a list of such paths, PIL images or an array."
        )
    return network.float().eval().requires_grad_(False), report["missing_keys"]


def _require_vocabulary(tokenizer: Any) -> None:
    # Without its files, a tokenizer is made of its special tokens, and perhaps a space.
    if len(tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens)) < 2:
        raise ValueError(
            "its tokenizer's files are missing, so every word would be unknown. Save the "
            "tokenizer in the model's folder, with save_pretrained."
        )


def _most_tokens(network: Any, stated: int) -> int:
    """Return how many tokens a network has positions for, or `stated` if that is fewer."""
    config = network.config.get_text_config()
    limits = [stated, getattr(config, "max_position_embeddings", None)]
    # RoBERTa and its kin number their positions from just after the padding's.
    limits += [
        len(layer.weight) - layer.padding_idx - 1
        for name, layer in network.named_modules()
        if name.endswith("position_embeddings")
        and getattr(layer, "padding_idx", None) is not None
    ]
    return min(limit for limit in limits if limit and limit > 0)


def _note_truncation(name: str, count: int) -> None:
    note(
        "truncated",
        f"{name} read only the first {count} tokens of long texts. Split them into "
        "passages, and pass groups= to keep those together.",
    )
