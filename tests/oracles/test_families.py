"""Every family of encoders against transformers, PEFT and sentence-transformers, on small random models."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from encoder_parity import compare, count_equal_ids, mtsamples, pretrain, ragged_texts
from encoders import FAMILIES, MINILM, TINY, gradient_error, load, save_random_model
from harness import clinlab, run_spec, write_lines

CLASSES = ["cardiology", "neurology", "surgery"]
# One step is then one pass over all notes, with no dropout.
PLAIN_SGD = {
    "unset": ["train.clip_norm", "schedule", "optimizer"],
    "optimizer.type": "sgd",
    "encoder.dropout": 0,
    "train.keep_last": True,
}


@pytest.fixture(scope="module")
def texts():
    return mtsamples(200)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {family: save_random_model(family, tmp_path_factory.mktemp(family)) for family in FAMILIES}


@pytest.fixture(scope="module")
def notes(texts):
    return [
        " ".join(text.split()[:count]) for text, count in zip(texts, [2, 100, 31, 64, 9, 20], strict=False)
    ]


def fine_tune(folder, weights, task, notes, settings):
    labels = {
        "binary": lambda index: index % 2,
        "multiclass": lambda index: CLASSES[index % 3],
        "multilabel": lambda index: CLASSES[: 1 + index % 3],
        "regression": lambda index: 40.0 + 7 * index,
    }[task]
    rows = [{"id": index, "text": text, "label": labels(index)} for index, text in enumerate(notes)]
    path = str(write_lines(folder / "notes.jsonl", rows))
    data = {"data.type": "files", "data.train": path, "data.valid": path, "audit.leaks": "allow"}
    spec = {"extends": "models/fine-tune", "encoder.weights": weights, "task.type": task, **data, **settings}
    return Path(run_spec(folder, spec)["dir"])


def open_whole(kind, folder):
    model, report = load(kind, str(folder), output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    return model.eval()


def multiclass_gradients(model, folder, notes):
    batch = load(hf.AutoTokenizer, str(folder))(notes, padding=True, return_tensors="pt")
    model(**batch, labels=torch.arange(len(notes)) % 3).loss.backward()
    return {name: it.grad for name, it in model.named_parameters() if it.grad is not None}


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_states_and_masked_lm_gradients_match(models, texts, tmp_path, family):
    run = pretrain(tmp_path, {"encoder.type": "transformer", "encoder.weights": models[family]}, texts[:3])
    assert count_equal_ids(run, models[family], texts, tmp_path) == 200
    found = compare(run, models[family], ragged_texts(models[family], texts), tmp_path)
    assert max(found.states, found.logits, found.gradients) < 1e-4
    open_whole(hf.AutoModelForMaskedLM, run / "model")


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("bert", {"tie_word_embeddings": False}),
        ("modernbert", {"tie_word_embeddings": False, "hidden_activation": "gelu_pytorch_tanh"}),
        ("modernbert", {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "decoder_bias": False}),
        (
            "modernbert",
            {
                "hidden_activation": "silu",
                "global_attn_every_n_layers": 2,
                "global_rope_theta": 50.0,
                "local_rope_theta": 7.0,
            },
        ),
    ],
)
def test_sharded_models_with_other_options_match(texts, tmp_path, family, changes):
    name = save_random_model(family, tmp_path / "model", shard_size="20KB", **changes)
    assert len(list(Path(name).glob("model-*.safetensors"))) > 2
    run = pretrain(tmp_path, {"encoder.type": "transformer", "encoder.weights": name}, texts[:3])
    found = compare(run, name, ragged_texts(name, texts), tmp_path)
    assert max(found.states, found.logits, found.gradients) < 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_classifier_gradients_match(models, notes, tmp_path, family):
    rate = 2.0**10
    before, after = (
        fine_tune(tmp_path, models[family], "multiclass", notes, {**PLAIN_SGD, **steps}) / "model"
        for steps in ({"train.steps": 0}, {"train.steps": 1, "optimizer.lr": rate})
    )
    expected = multiclass_gradients(open_whole(hf.AutoModelForSequenceClassification, before), before, notes)
    first, last = (load_file(folder / "model.safetensors") for folder in (before, after))
    assert gradient_error({name: (first[name] - last[name]) / rate for name in first}, expected) < 1e-4


@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("bert", ["query", "key", "value", "intermediate.dense", "output.dense"]),
        ("modernbert", ["Wqkv", "Wo", "Wi"]),
        ("distilbert", ["q_lin", "k_lin", "v_lin", "out_lin"]),
    ],
)
def test_lora_gradients_equal_pefts_and_the_merged_model_gives_the_same_scores(
    models, notes, tmp_path, family, targets
):
    lora = {"lora.rank": 3, "lora.alpha": 5, "lora.targets": "attention" if family == "distilbert" else "all"}
    rate = 32
    # B starts at zero, where A has no gradient, so the second step is the one compared.
    start, before, after = (
        fine_tune(
            tmp_path,
            models[family],
            "multiclass",
            notes,
            {**PLAIN_SGD, **lora, "optimizer.lr": 0.1, "optimizer.group_lr.lora": rate, "train.steps": steps},
        )
        / "model"
        for steps in range(3)
    )
    model = open_whole(hf.AutoModelForSequenceClassification, before)
    prefix, original = model.base_model_prefix + ".", load_file(Path(models[family], "model.safetensors"))
    frozen = {name: value for name, value in original.items() if name.startswith(prefix)}
    merged = load_file(before / "model.safetensors")
    changed = {
        name.removesuffix(".weight") for name, value in frozen.items() if not merged[name].equal(value)
    }
    assert changed and all(name.endswith(tuple(targets)) for name in changed)
    assert all(
        value.equal(frozen[name])
        for name, value in load_file(start / "model.safetensors").items()
        if name in frozen
    )

    model.load_state_dict(frozen, strict=False)
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=3, lora_alpha=5, target_modules=targets)).eval()
    first, last = (load_file(folder / "lora.safetensors") for folder in (before, after))
    assert first.keys() == peft.get_peft_model_state_dict(adapted).keys()
    peft.set_peft_model_state_dict(adapted, dict(first))
    gradients = multiclass_gradients(adapted, before, notes)
    expected = {name.replace(".default", ""): gradient for name, gradient in gradients.items()}
    assert gradient_error({name: (first[name] - last[name]) / rate for name in first}, expected) < 1e-4

    with torch.no_grad():
        batch = load(hf.AutoTokenizer, str(before))(notes, padding=True, return_tensors="pt")
        scores = adapted(**batch).logits.softmax(1)
    for row, theirs in zip(
        clinlab("predict", before, tmp_path / "notes.jsonl", "--all"), scores, strict=True
    ):
        assert [row["scores"][name] for name in CLASSES] == pytest.approx(theirs.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "task", "settings"),
    [
        *((family, "multiclass", {}) for family in FAMILIES),
        *(("modernbert", task, {}) for task in ("binary", "multilabel", "regression")),
        ("roberta", "binary", {"tokenizer.max_tokens": 14}),
        ("distilbert", "regression", {"lora.rank": 2, "optimizer.lr": 0.01}),
        ("bert", "multilabel", {"head.pooling": "pooler", "encoder.allow_new_heads": True}),
    ],
)
def test_an_exported_model_gives_our_scores_in_a_pipeline(models, notes, tmp_path, family, task, settings):
    run = fine_tune(tmp_path, models[family], task, notes, {"optimizer.group_lr.head": 0.02, **settings})
    [exported] = clinlab("export", run, "--output", tmp_path / "exported")
    assert exported["class"] == "AutoModelForSequenceClassification"
    ours = clinlab("predict", run, tmp_path / "notes.jsonl", "--all")
    for folder in (tmp_path / "exported", run / "model"):
        open_whole(hf.AutoModelForSequenceClassification, folder)
        theirs = hf.pipeline("text-classification", str(folder))(notes, top_k=None, truncation=True)
        for row, answers in zip(ours, theirs, strict=True):
            expected = row.get("scores") or (
                {"0": 1 - row["score"], "1": row["score"]} if task == "binary" else {"value": row["value"]}
            )
            assert {it["label"]: it["score"] for it in answers} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["longformer", "modernbert"])
def test_a_head_that_transformers_lacks_is_named_and_the_encoder_exported(models, notes, tmp_path, family):
    run = fine_tune(tmp_path, models[family], "multilabel", notes, {"unset": "head", "head.type": "laat"})
    [exported] = clinlab("export", run, "--output", tmp_path / "exported")
    assert (exported["class"], exported["lacks_head"]) == ("AutoModel", True)
    assert "would add a random one" in (tmp_path / "exported/README.md").read_text()
    report = load(hf.AutoModel, str(tmp_path / "exported"), output_loading_info=True)[1]
    assert all(key.startswith("pooler.") for key in report["missing_keys"])


@pytest.mark.parametrize("family", ["longformer", "modernbert"])
def test_local_attention_maps_match(models, notes, tmp_path, family):
    run = fine_tune(tmp_path, models[family], "multiclass", notes, {"train.steps": 0})
    (tmp_path / "note.txt").write_text(notes[5])
    [found] = clinlab(
        "attention",
        run,
        tmp_path / "note.txt",
        "--head",
        "1:2",
        "--tokens",
        200,
        "--output",
        tmp_path / "map.svg",
    )
    model = load(
        hf.AutoModelForSequenceClassification, str(run / "model"), attn_implementation="eager"
    ).eval()
    output = model(
        **load(hf.AutoTokenizer, str(run / "model"))(notes[5], return_tensors="pt"), output_attentions=True
    )
    ours = torch.tensor(found["weights"])
    if family == "modernbert":
        assert (ours - output.attentions[1][0, 2]).abs().max() < 1e-5
    else:
        assert (ours[0] - output.global_attentions[1][0, 2, : len(ours), 0]).abs().max() < 1e-5
        assert (ours[1:, 0] - output.attentions[1][0, 2, 1:, 0]).abs().max() < 1e-5


@pytest.mark.parametrize("form", ["added_tokens.json", "tokenizer_config.json"])
def test_added_tokens_beside_a_plain_vocabulary_stay_whole(models, texts, tmp_path, form):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    vocabulary = load(hf.AutoTokenizer, TINY).get_vocab()
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text(
        "".join(f"{piece}\n" for piece in sorted(vocabulary, key=vocabulary.get))
    )
    added = {"laparoscopic": len(vocabulary), "postoperative": len(vocabulary) + 1}
    decoder = {str(number): {"content": word, "normalized": True} for word, number in added.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    content = (
        added if form == "added_tokens.json" else {"do_lower_case": True, "added_tokens_decoder": decoder}
    )
    (folder / form).write_text(json.dumps(content))
    assert load(hf.AutoTokenizer, str(folder)).tokenize("Postoperative") == ["postoperative"]
    run = pretrain(tmp_path, {"encoder.type": "transformer", "encoder.weights": str(folder)}, texts[:3])
    assert count_equal_ids(run, str(folder), texts[:40], tmp_path) == 40


def test_a_prefix_space_in_the_settings_is_added(models, texts, tmp_path):
    folder = shutil.copytree(models["roberta"], tmp_path / "model")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps({**settings, "add_prefix_space": True}))
    run = pretrain(tmp_path, {"encoder.type": "transformer", "encoder.weights": str(folder)}, texts[:3])
    for tokenizer in (folder, run / "model"):
        assert count_equal_ids(run, str(tokenizer), texts[:20], tmp_path) == 20


@pytest.mark.parametrize("mode", ["as published", "cls", "max"])
def test_similarity_needs_no_data_and_pools_as_sentence_transformers_does(tmp_path, open_data, mode):
    name, _, revision = MINILM.partition("@")
    model, weights = SentenceTransformer(name, revision=revision), MINILM
    if mode != "as published":
        model[1] = type(model[1])(384, pooling_mode=mode)
        model.save(weights := str(tmp_path / "model"), create_model_card=False)
    pairs = str(open_data / "word-similarity/MiniMayoSRS.csv")
    spec = {"task.type": "similarity", "encoder.type": "transformer", "encoder.weights": weights}
    run = Path(run_spec(tmp_path, {**spec, "eval.sets.mini.path": pairs})["dir"])
    rows = [json.loads(line) for line in (run / "predictions/mini.jsonl").open()]
    vectors = [model.encode([row[key] for row in rows], convert_to_tensor=True) for key in ("term1", "term2")]
    assert [row["score"] for row in rows] == pytest.approx(
        torch.cosine_similarity(*vectors).tolist(), abs=1e-5
    )
