"""Pretrained encoders from the Hub, and small random ones that transformers builds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers as hf

TINY = "google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f"
BERT = "google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594"
ROBERTA = "FacebookAI/roberta-base@e2da8e2f811d1448a5b465c236feacd80ffbac7b"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base@e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"
DISTILBERT = "distilbert/distilbert-base-uncased@12040accade4e8a0f71eabdb258fecc2e7e948be"
MODERNBERT = "answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8"
MINILM = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

SIZES = {"hidden_size": 24, "num_hidden_layers": 4, "num_attention_heads": 3, "intermediate_size": 40}
LIKE_ROBERTA = {**SIZES, "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
# Each family's tokenizer, and its configuration.
FAMILIES: dict[str, tuple[str, Mapping[str, object]]] = {
    "bert": (TINY, SIZES),
    "roberta": (ROBERTA, LIKE_ROBERTA),
    "xlm-roberta": (XLM_ROBERTA, LIKE_ROBERTA),
    "distilbert": (DISTILBERT, {"dim": 24, "n_layers": 3, "n_heads": 3, "hidden_dim": 40}),
    "modernbert": (MODERNBERT, {**SIZES, "local_attention": 12, "classifier_pooling": "mean"}),
    "longformer": (ROBERTA, {**LIKE_ROBERTA, "attention_window": [8, 32, 16, 8]}),
    "megatron-bert": (TINY, SIZES),
}


def load(kind: Any, name: str, **options: object) -> Any:
    """From a folder, or from a name with its revision."""
    path, _, revision = name.partition("@")
    return kind.from_pretrained(path, revision=revision or None, **options)


def save_random_model(family: str, folder: Path, shard_size: str = "1GB", **changes: object) -> str:
    """A masked-LM model with spare token vectors. Its norms and biases are random, so that each matters."""
    source, sizes = FAMILIES[family]
    tokenizer = load(hf.AutoTokenizer, source)
    keys = {"vocab_size": len(tokenizer) + 7, "pad_token_id": tokenizer.pad_token_id, **sizes, **changes}
    torch.manual_seed(0)
    model = hf.AutoModelForMaskedLM.from_config(hf.AutoConfig.for_model(family, **keys))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)
    return str(folder)


def gradient_distance(found: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> float:
    """The norm of the error in all gradients together, relative to their norm."""
    errors = [(found[name] - gradient).norm() for name, gradient in expected.items()]
    return float(torch.stack(errors).norm() / torch.stack([it.norm() for it in expected.values()]).norm())


def gradient_error(found: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> float:
    """The worst error in a tensor, relative to its largest value.

    A key's bias has no gradient but rounding, so a hundredth of the largest gradient of all is added to that.
    """
    floor = 0.01 * max(float(gradient.abs().max()) for gradient in expected.values())
    return max(
        float((found[name] - gradient).abs().max() / (gradient.abs().max() + floor))
        for name, gradient in expected.items()
    )
