"""Models of the transformers library: finding, loading and pooling them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .._backend.extras import import_extra
from .._backend.modes import OwnGenerator
from .._backend.notes import note
from .modules import on_device

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_TOKENS = 8192  # for a model that states no limit

# Each takes the tokens' states, and a mask of shape (texts, tokens, 1).
_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, mask: (states * mask).sum(1) / mask.sum(1).clamp_min(1),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask == 0, -1e9).amax(1),
    "lasttoken": lambda states, mask: states[range(len(mask)), mask.sum((1, 2)) - 1],
}


def resolve_revision(name: str, revision: str | None) -> str | None:
    """Return the commit that a hub model's revision stands for; None for a folder."""
    if (Path(name) / "config.json").is_file():
        return None
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        return Path(
            hub.hf_hub_download(name, "config.json", revision=revision)
        ).parent.name
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{name!r} is neither a folder with a config.json nor a model that the hub "
            f"serves at revision {revision or 'main'!r}. Check the name and the connection."
        ) from error


def load_model(name: str, revision: str | None) -> "Model":
    """Return a model, which stays in memory for the next calls."""
    files = Path(name).glob("*") if revision is None else ()
    return _load(name, revision, max((f.stat().st_mtime_ns for f in files), default=0))


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, last_change: int) -> "Model":
    transformers = import_extra("transformers", "pretrained")
    try:
        with OwnGenerator(0), torch.inference_mode(False):
            network, report = transformers.AutoModel.from_pretrained(
                name,
                revision=revision,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except (OSError, ValueError) as error:
        reason = "it needs code of its own" if "custom code" in str(error) else error
        raise ValueError(
            f"The model {name!r} cannot be loaded: {reason}. PretrainedEncoder never runs a "
            "repository's code; you can load a model yourself and pass it as the encoder."
        ) from error
    has_pooler = not any("pooler" in weight for weight in report["missing_keys"])
    if network.config.is_encoder_decoder and network.main_input_name == "input_ids":
        network = network.get_encoder()
    return Model(
        name, revision, network.float().eval().requires_grad_(False), has_pooler
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A network on the CPU, with its own preprocessing and pooling."""

    name: str
    revision: str | None
    network: nn.Module
    has_pooler: bool  # without trained weights for it, its output is noise

    @property
    def takes_images(self) -> bool:
        takes = getattr(self.network, "main_input_name", None)
        return takes == "pixel_values" or hasattr(self.network, "get_image_features")

    @property
    def takes_text(self) -> bool:
        takes = getattr(self.network, "main_input_name", None)
        return takes == "input_ids" or hasattr(self.network, "get_text_features")

    def preprocess(self, images: Sequence["Image"]) -> Tensor:
        return self._processor(images, return_tensors="pt")["pixel_values"].float()

    def embed_pixels(self, pixels: Tensor) -> Tensor:
        """Return the codes of preprocessed images, on the device that those are on."""
        network = on_device(self.network, pixels.device)
        output = getattr(network, "get_image_features", network)(pixel_values=pixels)
        if isinstance(output, Tensor):
            return output
        if self.has_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        states = output["last_hidden_state"]
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))

    def embed_texts(self, texts: Sequence[str], device: torch.device) -> Tensor:
        tokens = self._tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=self._max_tokens,
            return_tensors="pt",
        ).to(device)
        mask = tokens["attention_mask"][:, :, None]
        if mask.shape[1] == self._max_tokens:
            note(
                "truncated",
                f"{self.name} read only the first {self._max_tokens} tokens of long texts. "
                "Split them into passages, and pass groups= to keep those together.",
            )
        network = on_device(self.network, device)
        if hasattr(network, "get_text_features"):
            output = network.get_text_features(**tokens)
            return output if isinstance(output, Tensor) else output["pooler_output"]
        codes = _POOLINGS[self._pooling](network(**tokens)["last_hidden_state"], mask)
        return nn.functional.normalize(codes) if "Normalize" in self._steps else codes

    @cached_property
    def _processor(self) -> Callable[..., Mapping[str, Tensor]]:
        return self._load_part("AutoImageProcessor")

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._load_part("AutoTokenizer")
        tokenizer.padding_side = "right"
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        return tokenizer

    @cached_property
    def _steps(self) -> dict[str, str]:
        """The folder of each step that a model of sentence-transformers lists."""
        steps = self._read_json("modules.json") or []
        found = {step["type"].rpartition(".")[2]: step["path"] for step in steps}
        if unknown := sorted(found.keys() - {"Transformer", "Pooling", "Normalize"}):
            raise ValueError(
                f"{self.name} ends in the steps {unknown}, which only sentence-transformers "
                "runs. Pass SentenceTransformer(name).encode as the encoder."
            )
        return found

    @cached_property
    def _pooling(self) -> str:
        if "Pooling" not in self._steps:
            return "mean"
        config = self._read_json(f"{self._steps['Pooling']}/config.json")
        chosen = [name for name, value in config.items() if value is True]
        words = "_".join([*chosen, str(config.get("pooling_mode"))]).split("_")
        return next((mode for mode in _POOLINGS if mode in words), "mean")

    @cached_property
    def _max_tokens(self) -> int:
        own = self._read_json("sentence_bert_config.json") if self._steps else None
        limits = [
            (own or {}).get("max_seq_length"),
            getattr(self.network.config, "max_position_embeddings", None),
            self._tokenizer.model_max_length,
        ]
        return min([_MAX_TOKENS, *(limit for limit in limits if limit and limit > 0)])

    def _load_part(self, kind: str) -> Any:
        loader = getattr(import_extra("transformers", "pretrained"), kind)
        return loader.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=False
        )

    def _read_json(self, file: str) -> Any:
        """Read one of the model's files, or return None if it has no such file."""
        from huggingface_hub import errors, hf_hub_download

        path = Path(self.name, file)
        try:
            if self.revision is not None:
                path = Path(hf_hub_download(self.name, file, revision=self.revision))
            return json.loads(path.read_bytes())
        except (FileNotFoundError, errors.EntryNotFoundError):
            return None
