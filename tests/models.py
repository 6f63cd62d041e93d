"""Tiny models in the format of the transformers library, so that no test downloads any."""

import json

import numpy as np
import torch

WORDS = [
    "the",
    "a",
    "cat",
    "dog",
    "sat",
    "ran",
    "on",
    "under",
    "mat",
    "tree",
    "stock",
    "bond",
    "rose",
    "fell",
    "market",
    "bank",
]
SIZES = {
    "hidden_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
VISION = SIZES | {"image_size": 8, "patch_size": 4, "initializer_range": 0.3}
TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
TEXT = SIZES | {"vocab_size": len(TOKENS), "max_position_embeddings": 16}


def text_model(folder, family="Bert"):
    """Save a model of 16 positions, with a tokenizer that states no limit."""
    import transformers

    config = getattr(transformers, f"{family}Config")(**TEXT)
    _save(getattr(transformers, f"{family}Model"), config, folder)
    _save_tokenizer(folder)
    return folder


def sentence_model(folder, pooling="mean", family="Bert", **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    steps = [
        modules.Transformer(str(text_model(folder, family))),
        modules.Pooling(12, pooling),
        modules.Dense(12 * np.size(pooling), 5),
        modules.Normalize(),
    ]
    SentenceTransformer(modules=steps, **options).save(
        str(folder), create_model_card=False
    )
    return folder


def siglip(folder):
    import transformers

    config = transformers.SiglipConfig(text_config=TEXT, vision_config=VISION)
    _save(transformers.SiglipModel, config, folder)
    _save_tokenizer(folder, model_input_names=["input_ids"])
    _save_processor(folder)
    return folder


def image_model(folder, family="ViT", head="Model", **settings):
    import transformers

    config = getattr(transformers, f"{family}Config")(**VISION | settings)
    _save(getattr(transformers, family + head), config, folder)
    _save_processor(folder)
    return folder


def _save_processor(folder):
    processor = {"image_processor_type": "ViTImageProcessor", "size": 8}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def _save_tokenizer(folder, **options):
    """Like GPT-2's, it adds no tokens of its own, so an empty text has none."""
    import tokenizers
    import transformers

    vocabulary = {token: place for place, token in enumerate(TOKENS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, unk_token="[UNK]", pad_token="[PAD]", **options
    ).save_pretrained(folder)


def _save(kind, config, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        kind(config).save_pretrained(folder)


def sentences(rng, count, words=WORDS[:10]):
    return [" ".join(rng.choice(words, rng.integers(4, 10))) for _ in range(count)]
