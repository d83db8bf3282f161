"""The other side of encoder_speed.py. Each command has a process of its own, and prints JSON."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

THREADS = 2


def read(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.open()]


def step(folder: str, tokens: str) -> dict[str, float]:
    """The second training step on one note, with the optimizer and the clipping of transformers' Trainer."""
    import torch
    from transformers import AutoModelForSequenceClassification

    torch.set_num_threads(THREADS)
    model = AutoModelForSequenceClassification.from_pretrained(
        folder, num_labels=1, attn_implementation="sdpa"
    )
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)
    for _ in range(2):
        started = time.perf_counter()
        logits = model(input_ids=torch.randint(1, 28_000, (1, int(tokens)))).logits
        torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros(1, 1)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024
    return {"step_seconds": time.perf_counter() - started, "peak_mib": peak}


def fine_tune(name: str, folder: str, label: str, tokens: str, epochs: str, seed: str) -> dict[str, float]:
    """What models/fine-tune does, in the Trainer: the best epoch by validation AUROC is saved and tested."""
    import torch
    import transformers as hf
    from sklearn.metrics import roc_auc_score

    from encoders import load

    torch.set_num_threads(THREADS)
    hf.set_seed(int(seed))
    tokenizer, model = load(hf.AutoTokenizer, name), load(hf.AutoModelForSequenceClassification, name)
    splits = {
        split: [
            {
                **tokenizer(note["text"], truncation=True, max_length=int(tokens)),
                "label": int(label in note["labels"]),
            }
            for note in read(Path(folder, f"{split}.jsonl"))
        ]
        for split in ("train", "valid", "test")
    }
    groups: dict[tuple[float, float], list[Any]] = {}
    for key, value in model.named_parameters():
        rate, decay = 1e-3 if key.startswith("classifier") else 5e-5, 0.01 if value.dim() == 2 else 0.0
        groups.setdefault((rate, decay), []).append(value)
    optimizer = torch.optim.AdamW(
        [{"params": values, "lr": rate, "weight_decay": decay} for (rate, decay), values in groups.items()],
        fused=True,
    )
    arguments = hf.TrainingArguments(
        str(Path(folder, f"trainer-{seed}")),
        num_train_epochs=int(epochs),
        per_device_train_batch_size=16,
        per_device_eval_batch_size=16,
        warmup_steps=0.1,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="auroc",
        seed=int(seed),
        use_cpu=True,
        disable_tqdm=True,
    )

    def measure(found: Any) -> dict[str, float]:
        return {"auroc": roc_auc_score(found.label_ids, found.predictions @ [-1, 1])}

    trainer = hf.Trainer(
        model,
        arguments,
        train_dataset=splits["train"],
        eval_dataset=splits["valid"],
        processing_class=tokenizer,
        compute_metrics=measure,
        optimizers=(optimizer, None),
    )
    trainer.train()
    test: Any = splits["test"]
    return {"auroc": trainer.evaluate(test)["eval_auroc"]}


def to_onnx(folder: str) -> dict[str, float]:
    """Writes model.onnx, and fused.onnx with ONNX Runtime's own fusions for BERT."""
    import torch
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager").eval()
    ids, names, path = (
        torch.ones(2, 9, dtype=torch.long),
        ["input_ids", "attention_mask"],
        f"{folder}/model.onnx",
    )
    axes = {name: {0: "batch", 1: "tokens"} for name in names}
    mask = torch.arange(9).expand(2, 9).lt(7).long()
    torch.onnx.export(
        model, (ids, mask), path, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False
    )
    fused = optimize_model(
        path, num_heads=model.config.num_attention_heads, hidden_size=model.config.hidden_size
    )
    fused.save_model_to_file(f"{folder}/fused.onnx")
    return dict(fused.get_fused_operator_statistics())


def predict(graph: str, notes: str, batch_size: str) -> dict[str, object]:
    """ONNX Runtime in f32, on batches of notes of like length."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(Path(graph).with_name("tokenizer.json")))
    ids = [encoding.ids for encoding in tokenizer.encode_batch([note["text"] for note in read(Path(notes))])]
    order, scores = np.argsort([len(one) for one in ids]), np.zeros(len(ids))
    started = time.perf_counter()
    for start in range(0, len(ids), int(batch_size)):
        batch = order[start : start + int(batch_size)]
        padded = np.array([ids[note] + [0] * (len(ids[batch[-1]]) - len(ids[note])) for note in batch])
        [logits] = session.run(None, {"input_ids": padded, "attention_mask": (padded != 0).astype(np.int64)})
        scores[batch] = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    return {"scores": scores.tolist(), "compute_seconds": time.perf_counter() - started}


if __name__ == "__main__":
    commands: dict[str, Any] = {it.__name__: it for it in (step, fine_tune, to_onnx, predict)}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
