"""Tiny models in the format of the transformers library, so that no test downloads any."""

import json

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


def text_model(folder, pooling=None):
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=12,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=16,
    )
    _save(transformers.BertModel, config, folder)
    vocabulary = {token: place for place, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    if pooling:
        steps = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
        listed = [
            {"path": path, "type": f"models.{kind}"} for path, kind in steps.items()
        ]
        (folder / "modules.json").write_text(json.dumps(listed))
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(json.dumps({pooling: True}))
    return folder


def image_model(folder, classifier=False):
    import transformers

    config = transformers.ViTConfig(
        hidden_size=12,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=8,
        patch_size=4,
        initializer_range=0.3,
    )
    kind = (
        transformers.ViTForImageClassification if classifier else transformers.ViTModel
    )
    _save(kind, config, folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": 8}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def _save(kind, config, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        kind(config).save_pretrained(folder)


def sentences(rng, count, words=WORDS[:10]):
    return [" ".join(rng.choice(words, rng.integers(4, 10))) for _ in range(count)]
