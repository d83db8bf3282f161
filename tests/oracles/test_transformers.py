"""BERT and RoBERTa against transformers."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from scipy import stats
from test_tensorboard import served

from encoder_parity import compare, count_equal_ids, mtsamples, notes_file, pretrain, ragged_texts
from encoders import TINY, gradient_error, load
from harness import clinlab, pretraining_gradients, run_spec, write_lines

SMALL = {"encoder.hidden": 24, "encoder.layers": 5, "encoder.heads": 3, "tokenizer.max_vocabulary": 3000}
STEPS = {"train.steps": 8, "optimizer.lr": 0.01}


@pytest.fixture(scope="module")
def texts():
    return mtsamples(200)


@pytest.fixture(scope="module")
def runs(texts, tmp_path_factory):
    kinds = {
        "untouched": {"encoder.weights": TINY},
        "continued": {"encoder.weights": TINY, **STEPS, "optimizer.lr": 1e-4},
        "bert": {**SMALL, **STEPS, "tokenizer.lowercase": False},
        "roberta": {**SMALL, **STEPS, "encoder.type": "roberta"},
    }
    return {
        name: pretrain(tmp_path_factory.mktemp(name), settings, texts[:30])
        for name, settings in kinds.items()
    }


def agree(found, expected):
    assert found.keys() == expected.keys()
    assert gradient_error(found, expected) < 1e-4


def test_ids_states_and_logits_match(runs, texts, tmp_path):
    assert count_equal_ids(runs["untouched"], TINY, texts, tmp_path) == 200
    found = compare(runs["untouched"], TINY, ragged_texts(TINY, texts), tmp_path)
    assert max(found.states, found.logits) < 1e-4


@pytest.mark.parametrize("name", ["continued", "bert", "roberta"])
def test_transformers_loads_what_is_pretrained_here(runs, texts, tmp_path, name):
    folder = str(runs[name] / "model")
    _, report = load(hf.AutoModelForPreTraining, folder, output_loading_info=True)
    assert not any(report.values())
    assert load(hf.AutoTokenizer, folder).model_max_length == 512
    assert count_equal_ids(runs[name], folder, texts[100:140], tmp_path) == 40
    found = compare(runs[name], folder, ragged_texts(folder, texts[100:]), tmp_path)
    assert max(found.states, found.logits) < 1e-4


@pytest.mark.parametrize(
    ("name", "activation"),
    [("untouched", "gelu"), ("roberta", "gelu"), ("bert", "gelu_new"), ("bert", "relu")],
)
def test_pretraining_gradients_match(runs, texts, tmp_path, name, activation):
    folder = shutil.copytree(runs[name] / "model", tmp_path / "model")
    config = {**json.loads((folder / "config.json").read_text()), "hidden_act": activation}
    (folder / "config.json").write_text(json.dumps(config))
    source = TINY if name == "untouched" else str(folder)
    tokenizer, model = load(hf.AutoTokenizer, source), load(hf.AutoModelForPreTraining, source).eval()
    has_pairs = config["model_type"] == "bert"
    firsts, seconds = (
        [text[:count] for text, count in zip(part, [9, 300, 70], strict=True)]
        for part in (texts[:3], texts[3:6])
    )
    batch = tokenizer(firsts, seconds if has_pairs else None, padding=True, return_tensors="pt")
    asked = (torch.arange(batch.input_ids.shape[1]) % 5 == 1) & (batch.attention_mask == 1)
    labels, unrelated = batch.input_ids.where(asked, -100), [True, False, True]
    batch.input_ids[asked] = tokenizer.mask_token_id
    model(
        **batch,
        labels=labels,
        **({"next_sentence_label": torch.tensor(unrelated).long()} if has_pairs else {}),
    ).loss.backward()

    exercises = [
        {
            "tokens": batch.input_ids[row, batch.attention_mask[row] == 1].tolist(),
            "positions": asked[row].nonzero().flatten().tolist(),
            "answers": labels[row, asked[row]].tolist(),
            **(
                {"second_part": int(batch.token_type_ids[row].sum()), "is_unrelated": unrelated[row]}
                if has_pairs
                else {}
            ),
        }
        for row in range(3)
    ]
    encoder = {"type": config["model_type"], "weights": source, "dropout": 0}
    found = load_file(
        pretraining_gradients(tmp_path, encoder, config["vocab_size"], exercises) / "model.safetensors"
    )
    agree(found, {name: parameter.grad for name, parameter in model.named_parameters()})


def test_fine_tuning_gradients_and_pooled_chunks_match(texts, tmp_path):
    words = [text.split()[:count] for text, count in zip(texts, [5, 100, 31, 64], strict=False)]
    notes = [{"id": index, "text": " ".join(one), "label": index % 2} for index, one in enumerate(words)]
    path = str(write_lines(tmp_path / "notes.jsonl", notes))
    settings = {
        **{
            "extends": "models/bert",
            "unset": ["train.clip_norm", "schedule", "optimizer"],
            "chunks.words": 30,
        },
        **{
            "data.type": "files",
            "data.train": path,
            "data.valid": path,
            "audit.leaks": "allow",
            "encoder.weights": TINY,
            "encoder.dropout": 0,
        },
        **{"optimizer.type": "sgd", "train.batch_size": 4},
    }
    rate = 2.0**20
    before = Path(run_spec(tmp_path, {**settings, "train.steps": 0})["dir"], "model")
    after = Path(run_spec(tmp_path, {**settings, "train.steps": 1, "optimizer.lr": rate})["dir"], "model")

    tokenizer, model = (
        load(hf.AutoTokenizer, TINY),
        load(hf.BertForSequenceClassification, TINY, num_labels=1).eval(),
    )

    def weights(folder):
        head = load_file(folder / "weights.safetensors")
        classifier = {
            "classifier.weight": head["head.output.weight"],
            "classifier.bias": head["head.output.bias"][0],
        }
        return {**load_file(folder / "model.safetensors"), **classifier}

    first, last = weights(before), weights(after)
    model.load_state_dict(
        {name: value for name, value in first.items() if "classifier" in name}, strict=False
    )
    chunks = [
        (index, " ".join(one[at : at + 30]))
        for index, one in enumerate(words)
        for at in range(0, len(one), 30)
    ]
    owners = torch.tensor([index for index, _ in chunks])
    logits = model(**tokenizer([text for _, text in chunks], padding=True, return_tensors="pt")).logits[:, 0]
    torch.nn.functional.binary_cross_entropy_with_logits(logits, (owners % 2).float()).backward()
    agree(
        {name: (first[name] - last[name]) / rate for name in first},
        {name: it.grad for name, it in model.named_parameters()},
    )

    for index, row in enumerate(clinlab("predict", before, path)):
        own = logits.detach().sigmoid()[owners == index]
        assert row["score"] == pytest.approx(
            float((own.max() + own.sum() / 2) / (1 + len(own) / 2)), abs=1e-5
        )


@pytest.mark.parametrize("form", ["zip", "legacy", "float16", "bfloat16"])
def test_checkpoints_of_other_forms_load(runs, texts, tmp_path, form):
    source, folder = runs["bert"] / "model", tmp_path / "old"
    folder.mkdir()
    state = load(hf.BertForPreTraining, str(source)).state_dict()
    config = json.loads((source / "config.json").read_text())
    old_keys = [key for key in config if key.endswith(("_size", "_prob", "_layers", "_heads", "_act"))]
    (folder / "bert_config.json").write_text(json.dumps({key: config[key] for key in old_keys}))
    vocabulary = load(hf.AutoTokenizer, str(source)).get_vocab()
    (folder / "vocab.txt").write_text(
        "".join(f"{piece}\n" for piece in sorted(vocabulary, key=vocabulary.get))
    )
    if form in ("zip", "legacy"):
        old = {
            key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): it
            for key, it in state.items()
        }
        torch.save(old, folder / "pytorch_model.bin", _use_new_zipfile_serialization=form == "zip")
    else:
        state = {key: value.to(getattr(torch, form)) for key, value in state.items()}
        save_file(state, folder / "model.safetensors")

    run = pretrain(tmp_path, {"encoder.weights": str(folder)}, texts[:3])
    assert all(
        torch.equal(value, state[name].float())
        for name, value in load_file(run / "model/model.safetensors").items()
    )
    assert json.loads((run / "model/tokenizer_config.json").read_text())["do_lower_case"] is False
    notes = notes_file(tmp_path / "notes.jsonl", texts[50:60])
    assert clinlab("predict", run, notes) == clinlab("predict", source, notes)


def test_attention_matches_and_its_picture_holds_the_tokens(runs, tmp_path):
    text = 'Acute on chronic <b>heart</b> failure & "oedema"'
    (tmp_path / "note.txt").write_text(text)
    batch = load(hf.AutoTokenizer, TINY)(text, return_tensors="pt")
    with torch.no_grad():
        expected = (
            load(hf.AutoModel, TINY, attn_implementation="eager")
            .eval()(**batch, output_attentions=True)
            .attentions
        )
    for layer, head in [(0, 1), (1, 0)]:
        flags = ["--head", f"{layer}:{head}", "--output", tmp_path / "map.svg"]
        [found] = clinlab("attention", runs["untouched"], tmp_path / "note.txt", *flags)
        assert found["tokens"] == batch.tokens()
        assert (torch.tensor(found["weights"]) - expected[layer][0, head]).abs().max() < 1e-5
    labels = [label.text for label in ElementTree.parse(tmp_path / "map.svg").iterfind("{*}g/{*}text")]
    assert labels[::2] == labels[1::2] == batch.tokens()


def test_term_vectors_match_and_reach_the_projector(runs, tmp_path, open_data):
    folder = str(runs["bert"] / "model")
    settings = {
        "task.type": "similarity",
        "data.type": "synthetic",
        "encoder.type": "bert",
        "encoder.weights": folder,
    }
    result = run_spec(
        tmp_path, {**settings, "eval.sets.mini.path": str(open_data / "word-similarity/MiniMayoSRS.csv")}
    )
    run, tokenizer, model = (
        Path(result["dir"]),
        load(hf.AutoTokenizer, folder),
        load(hf.AutoModel, folder).eval(),
    )

    @torch.no_grad()
    def vector(term):
        states = model(**tokenizer(term, return_tensors="pt"), output_hidden_states=True).hidden_states
        return sum(states[-4:])[0, 1:-1].mean(0)

    rows = [json.loads(line) for line in (run / "predictions/mini.jsonl").open()]
    scores, ratings = [row["score"] for row in rows], [row["rating"] for row in rows]
    cosines = [float(torch.cosine_similarity(vector(row["term1"]), vector(row["term2"]), 0)) for row in rows]
    assert scores == pytest.approx(cosines, abs=1e-5)
    correlations = {
        "pearson": stats.pearsonr(scores, ratings)[0],
        "spearman": stats.spearmanr(scores, ratings)[0],
    }
    assert result["metrics"]["mini"] == pytest.approx({**correlations, "pairs": 29, "skipped": 0})

    with served(run.parent, run.name, ("scalars", "final/mini/pearson")) as ask:
        [shown] = ask("projector/info?run=RUN")["embeddings"]
    labels = (run / shown["metadataPath"]).read_text().splitlines()
    assert shown["tensorShape"] == [len({row[key] for row in rows for key in ("term1", "term2")}), 24]
    assert np.loadtxt(run / shown["tensorPath"])[3] == pytest.approx(vector(labels[3]).numpy(), abs=1e-4)
