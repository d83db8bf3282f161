"""Tiny random checkpoints, written with NumPy, for the families that cannot start from scratch."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *(f"w{word}" for word in range(30))]
WIDTH, INNER, LAYERS, POSITIONS = 24, 20, 3, 40
Shapes = dict[str, tuple[int, ...]]


def dense(name: str, outputs: int = WIDTH, inputs: int = WIDTH) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name: str) -> Shapes:
    return {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}


def modernbert() -> Shapes:
    shapes: Shapes = {"embeddings.tok_embeddings.weight": (len(TOKENS), WIDTH)}
    shapes |= norm("embeddings.norm") | norm("final_norm")
    for layer in (f"layers.{index}" for index in range(LAYERS)):
        shapes |= (
            norm(f"{layer}.attn_norm") | dense(f"{layer}.attn.Wqkv", 3 * WIDTH) | dense(f"{layer}.attn.Wo")
        )
        shapes |= norm(f"{layer}.mlp_norm") | dense(f"{layer}.mlp.Wi", 2 * INNER)
        shapes |= dense(f"{layer}.mlp.Wo", inputs=INNER)
    return {name: shape for name, shape in shapes.items() if name.endswith("weight")}


def longformer() -> Shapes:
    rows = {"word": len(TOKENS), "position": POSITIONS, "token_type": 2}
    shapes: Shapes = {f"embeddings.{name}_embeddings.weight": (count, WIDTH) for name, count in rows.items()}
    shapes |= norm("embeddings.LayerNorm")
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        for part in ("query", "key", "value"):
            shapes |= dense(f"{layer}.attention.self.{part}") | dense(f"{layer}.attention.self.{part}_global")
        shapes |= dense(f"{layer}.attention.output.dense") | norm(f"{layer}.attention.output.LayerNorm")
        shapes |= dense(f"{layer}.intermediate.dense", INNER) | dense(f"{layer}.output.dense", inputs=INNER)
        shapes |= norm(f"{layer}.output.LayerNorm")
    return shapes


def write_encoder(family: str, folder: Path) -> None:
    """Its windows of attention are far shorter than the notes."""
    config = {
        "model_type": family,
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 3,
        "max_position_embeddings": POSITIONS,
        "local_attention": 6,
        "attention_window": [4, 18, 8],
    }
    draw, shapes = np.random.default_rng(0), {"modernbert": modernbert, "longformer": longformer}[family]()
    weights = {
        name: draw.normal(len(shape) == 1 and name.endswith("weight"), 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(TOKENS))
    save_file(weights, folder / "model.safetensors")
