"""Cohorts and label sets on the real MIMIC demo tables, row for row against pandas."""

import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

import cohorts
from cohorts import DAY, SUMMARY


def write_mimic3(folder, demo):
    shutil.copytree(
        demo / "mimic-iii-demo", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("NOTE*")
    )
    tables = [
        cohorts.read(folder / f"{name}.csv") for name in ("ADMISSIONS", "DIAGNOSES_ICD", "PROCEDURES_ICD")
    ]
    path = folder / "NOTEEVENTS.csv.gz"
    cohorts.invent_notes(tables[0]).rename(columns=str.upper).to_csv(path, index_label="ROW_ID")
    return *tables, cohorts.read(path)


def write_mimic4(folder, demo):
    (folder / "hosp").symlink_to(demo / "mimic-iv-demo/hosp")
    (folder / "note").mkdir()
    names = ("admissions", "diagnoses_icd", "procedures_icd")
    tables = [cohorts.read(folder / f"hosp/{name}.csv.gz") for name in names]
    notes = cohorts.invent_notes(tables[0]).assign(iserror=None)
    notes["chartdate"] = pd.to_datetime(notes.chartdate)
    notes["charttime"] = notes.charttime.fillna(notes.chartdate)
    notes["note_type"] = notes.description.map({"Report": "DS", "Addendum": "AD"})
    columns = ["subject_id", "hadm_id", "note_type", "charttime", "storetime", "text"]
    for name, rows in notes.groupby(notes.category.map({SUMMARY: "discharge"}).fillna("radiology")):
        rows[columns].to_csv(folder / f"note/{name}.csv.gz", index_label="note_id")
    return *tables, notes


@pytest.fixture(scope="module", params=[(3, 9), (4, 9), (4, 10)], ids=str)
def mimic(request, tmp_path_factory, open_data):
    release, version = request.param
    folder = tmp_path_factory.mktemp("mimic")
    stays, diagnoses, procedures, notes = (write_mimic3 if release == 3 else write_mimic4)(folder, open_data)
    spec = folder / "spec.toml"
    option = f"icd_version = {version}" if release == 4 else ""
    spec.write_text(f"[data]\ntype = 'mimic{release}'\nroot = '.'\n{option}")
    codes = cohorts.labels(diagnoses, procedures, version)
    return SimpleNamespace(spec=spec, stays=stays, codes=codes, notes=notes, release=release, version=version)


def assert_same(found, mimic, texts, answers):
    patients = mimic.stays.set_index("hadm_id").subject_id
    expected = {id: (patients[id], answers[id], texts[id]) for id in texts.index.intersection(answers.index)}
    assert len(expected) > 30
    assert {
        id: (row["patient"], row.get("labels", row.get("label")), row["text"]) for id, row in found.items()
    } == expected


def label_sets(codes):
    return codes.groupby("hadm_id").code.agg(sorted)


def outcomes(truth):
    assert truth.nunique() == 2
    return truth.astype(int).astype(str)


def test_coding_as_laat(mimic, export):
    found = export(mimic.spec)
    assert_same(found, mimic, cohorts.laat_summaries(mimic.notes), label_sets(mimic.codes))
    assert pd.DataFrame(found.values()).groupby("patient").split.nunique().max() == 1


def test_coding_as_caml(mimic, export):
    codes = mimic.codes.copy()
    if mimic.version == 9:
        numbers = codes.icd_code[codes.procedure].astype(int).astype(str)
        codes.loc[codes.procedure, "code"] = numbers.str[:2] + "." + numbers.str[2:]
        assert (codes.code != mimic.codes.code).any()
    found = export(mimic.spec, "data.summaries=all", "data.strip_procedure_zeros=true")
    texts = cohorts.joined(mimic.notes[mimic.notes.category == SUMMARY])
    assert_same(found, mimic, texts, label_sets(codes.drop_duplicates(["hadm_id", "code"])))


def test_coding_as_edin(mimic, export, tmp_path):
    parts = mimic.stays.subject_id.astype(int).mod(4).map({0: "val", 1: "test"}).fillna("train")
    split = pd.DataFrame({"_id": mimic.stays.hadm_id.astype(int), "split": parts})
    split.to_feather(tmp_path / "split.feather")
    rules = ["labels.min_documents=10", "labels.count_on=all", "labels.drop_empty=true"]
    found = export(mimic.spec, *rules, "split.type=column", f"split.path={tmp_path}/split.feather")
    texts = cohorts.laat_summaries(mimic.notes)
    codes = mimic.codes[mimic.codes.hadm_id.isin(texts.index)]
    assert_same(found, mimic, texts, label_sets(codes[codes.groupby("code").code.transform("size") >= 10]))
    listed = split.set_index("_id").split.replace("val", "valid")
    assert all(row["split"] == listed[int(id)] for id, row in found.items())


def test_readmission(mimic, export):
    found = export(mimic.spec, "task.type=binary", "data.target=readmission")
    stays = cohorts.readmissions(mimic.stays)
    texts = cohorts.laat_summaries(cohorts.before_readmission(mimic.notes, stays))
    assert_same(found, mimic, texts, outcomes(stays.label))


@pytest.mark.parametrize(("window", "days"), [("24-48h", 2), ("48-72h", 3)])
def test_early_readmission(mimic, export, window, days):
    found = export(mimic.spec, "task.type=binary", "data.target=readmission", f"data.window={window}")
    stays = cohorts.readmissions(mimic.stays)
    cutoffs = stays.admittime.dt.normalize() + days * DAY
    answers = outcomes(stays.label[stays.dischtime >= cutoffs])
    texts = cohorts.early_notes(cohorts.before_readmission(mimic.notes, stays), cutoffs)
    assert_same(found, mimic, texts, answers)


@pytest.mark.parametrize(("days", "test_days"), [(None, None), (3, 3), (3, 2)])
def test_readmission_as_clinicalbert(mimic, export, tmp_path, days, test_days):
    stays = cohorts.readmissions(mimic.stays)
    parts = pd.Series(stays.index.astype(int) % 3, stays.index).map(
        dict(enumerate(["train", "valid", "test"]))
    )
    parts.rename("split").to_csv(tmp_path / "split.csv")
    settings = "target=readmission summaries=last note_time=chart-date keep_errors=true cleaning=clinicalbert"
    settings += " keep_notes_after_readmission=true"
    if days:
        settings += " window=48-72h early_summaries=true short_stays=drop-from-test"
        settings += " test_window=24-48h" * (test_days == 2)
    flags = ["audit.leaks=allow", *(f"data.{setting}" for setting in settings.split())]
    found = export(
        mimic.spec, "task.type=binary", "split.type=column", f"split.path={tmp_path}/split.csv", *flags
    )

    # MIMIC-IV's summaries are a table of their own, which is read first.
    notes = mimic.notes.sort_values(
        "category", key=lambda it: (it != SUMMARY) & (mimic.release == 4), kind="stable"
    )
    tested = stays[(parts == "test") & ((stays.dischtime - stays.admittime) / DAY >= (test_days or -1))]
    texts = [
        cohorts.clinicalbert_notes(notes, *rows)
        for rows in [(stays[parts != "test"], days), (tested, test_days)]
    ]
    assert_same(found, mimic, pd.concat(texts), outcomes(stays.label))


@pytest.mark.parametrize("target", ["mortality", "length-of-stay", "codes"])
def test_outcomes_from_the_first_48_hours(mimic, export, target):
    task = "multilabel" if target == "codes" else "binary"
    found = export(
        mimic.spec, f"task.type={task}", f"data.target={target}", "data.window=48", "data.codes=diagnoses"
    )
    stays = mimic.stays.set_index("hadm_id")
    cutoffs = stays.admittime + 2 * DAY
    stays = stays[stays[["dischtime", "deathtime"]].min(axis=1) >= cutoffs]
    answers = {
        "mortality": outcomes(stays.deathtime.notna()),
        "length-of-stay": outcomes(stays.dischtime - stays.admittime > 7 * DAY),
        "codes": label_sets(mimic.codes[~mimic.codes.procedure & mimic.codes.hadm_id.isin(stays.index)]),
    }
    assert_same(found, mimic, cohorts.early_notes(mimic.notes, cutoffs), answers[target])


def test_the_length_of_stay_in_days(mimic, export):
    found = export(mimic.spec, "task.type=regression", "data.target=length-of-stay", "data.window=48")
    stays = mimic.stays.set_index("hadm_id")
    days = (stays.dischtime - stays.admittime) / DAY
    classes = export(mimic.spec, "task.type=binary", "data.target=length-of-stay", "data.window=48")
    assert found and found.keys() == classes.keys()
    assert [row["label"] for row in found.values()] == pytest.approx([days[stay] for stay in found])


@pytest.mark.parametrize("extension", ["parquet", "feather"])
def test_a_hospitals_own_export_gives_mimics_result(mimic, export, tmp_path, extension):
    names = {"hadm_id": "Visit", "subject_id": "MRN", "admittime": "In", "dischtime": "Out", "text": "Body"}
    stays = mimic.stays.assign(Expired=mimic.stays.deathtime.notna()).drop(columns="deathtime")
    notes = mimic.notes.astype({"hadm_id": float, "category": "category"})
    for name, table in {"stays": stays, "notes": notes}.items():
        getattr(table.rename(columns=names), f"to_{extension}")(tmp_path / f"{name}.{extension}")
    spec = tmp_path / "own.toml"
    spec.write_text(f"""
        [data]
        type = "hospital"
        observed_until = "2250-12-31"
        notes = {{ path = "notes.{extension}", stay = "visit", text = "body" }}
        [data.admissions]
        path = "stays.{extension}"
        stay = "Visit"
        patient = "MRN"
        admitted = "In"
        discharged = "Out"
        died = "Expired"
    """)
    study = ["task.type=binary", "data.target=readmission", "data.window=48-72h"]
    assert export(spec, *study) == export(mimic.spec, *study)
