"""The audit on real MTSamples, and the real ICD code lists."""

import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from harness import clinlab, write_lines

BY_ROW = ["audit.leaks=allow", "data.repeated_texts=keep", "split.group_by=row"]


@pytest.fixture(autouse=True)
def data_folder(monkeypatch, open_data):
    monkeypatch.setenv("CLINLAB_DATA", str(open_data))


def inspect(folder, spec, *settings, titles=()):
    flags = [f"--set={setting}" for setting in settings] + [f"--titles={path}" for path in titles]
    return clinlab("data", "inspect", spec, "--runs", folder / "runs", *flags)[0]


def leaks_into_test(report):
    return {
        it["kind"]: it["count"] for it in report["leaks"] if (it["set"], it["other"]) == ("test", "train")
    }


def test_a_split_by_row_leaks_the_texts_that_pandas_finds(export, tmp_path):
    rows = pd.DataFrame(export("data/mtsamples", *BY_ROW).values())
    train, test = (rows.text[rows.split == name].str.strip() for name in ("train", "test"))
    assert (
        leaks_into_test(inspect(tmp_path, "data/mtsamples", *BY_ROW))["text"] == test.isin(train).sum() > 400
    )


@pytest.mark.parametrize("repeats", ["keep", "merge"])
def test_a_split_by_text_leaks_nothing(tmp_path, repeats):
    assert (
        inspect(tmp_path, "data/mtsamples", f"data.repeated_texts={repeats}", "audit.leaks=allow")["leaks"]
        == []
    )


def test_near_duplicates_are_those_of_a_comparison_of_all_pairs(export, tmp_path):
    settings = ["split.group_by=row", "split.test_share=0.45", "audit.leaks=allow"]
    rows = pd.DataFrame(export("data/mtsamples", *settings).values())
    runs = CountVectorizer(ngram_range=(3, 3), token_pattern=r"[^\W_]+", binary=True).fit_transform(rows.text)
    train, test = (runs[(rows.split == name).to_numpy()] for name in ("train", "test"))
    shared = (test @ train.T).toarray()
    best = (shared / (test.sum(axis=1).A + train.sum(axis=1).A.T - shared).clip(1)).max(axis=1)
    found = leaks_into_test(inspect(tmp_path, "data/mtsamples", *settings))["near_duplicate"]
    assert 0 < (best >= 0.81).sum() <= found <= (best >= 0.7).sum()


def test_merged_categories_are_those_of_pandas(export, open_data):
    table = pd.read_csv(open_data / "mtsamples/mtsamples.csv.gz").dropna(subset="transcription")
    merged = table.medical_specialty.str.strip().groupby(table.transcription.str.strip()).agg(set)
    found = {row["text"].strip(): set(row["labels"]) for row in export("data/mtsamples").values()}
    assert found == merged.to_dict()


def test_bow_lr_learns_the_merged_categories(tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text('extends = ["models/bow-lr", "data/mtsamples"]')
    [result] = clinlab("run", spec, "--runs", tmp_path / "runs")
    assert result["metrics"]["test"]["micro_f1"] > result["baseline"]["test"]["micro_f1"] + 0.3
    assert not any("leak" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["icd/ICD9_descriptions.gz"],
            {
                "038.9": ("Unspecified septicemia", ["038", "030-041.99", "001-139.99"]),
                "38.93": ("Venous catheterization, not elsewhere classified", ["38.9", "38", "35-39.99"]),
            },
        ),
        (
            ["icd/icd10cm-order-Jan-2021.csv.gz", "icd/icd10c-tabular-April-1-2026.xml.gz"],
            {
                "i10": ("Essential (primary) hypertension", ["I10-I1A", "I00-I99"]),
                "B20": ("Human immunodeficiency virus [HIV] disease", ["B20-B20", "A00-B99"]),
            },
        ),
        (
            ["mimic-iii-demo/D_ICD_DIAGNOSES.csv", "mimic-iii-demo/D_ICD_PROCEDURES.csv"],
            {
                "960.4": ("Poisoning by tetracycline group", ["960"]),
                "96.04": ("Insertion of endotracheal tube", ["96"]),
            },
        ),
    ],
)
def test_titles_and_hierarchies_load_from_their_usual_files(tmp_path, open_data, files, expected):
    write_lines(tmp_path / "notes.jsonl", [{"text": "note", "labels": [*expected, "no such code"]}])
    spec = tmp_path / "spec.toml"
    spec.write_text(
        'data = { type = "files", train = "notes.jsonl", valid = "notes.jsonl" }\naudit.leaks = "allow"'
    )
    report = inspect(tmp_path, spec, titles=[open_data / name for name in files])
    found = {it["label"]: (it["title"], it["ancestors"]) for it in report["labels"] if it["title"]}
    assert found == expected
    assert report["hierarchy"]["untitled"] == 1
