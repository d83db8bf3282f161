"""The papers' data sets in pandas, sharing nothing with clinlab, and notes invented for the demo tables."""

import random
import re
from pathlib import Path

import pandas as pd

SUMMARY = "Discharge summary"
DAY = pd.Timedelta(days=1)


def read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=str).rename(columns=str.lower)
    for column in [name for name in table if name.endswith(("time", "date"))]:
        table[column] = pd.to_datetime(table[column])
    return table


def invent_notes(stays: pd.DataFrame) -> pd.DataFrame:
    """Notes on both sides of every rule, in no order, with MIMIC-III's columns."""
    draw, rows = random.Random(0), []
    for stay in stays.itertuples():
        for _ in range(draw.randrange(7)):
            charted = stay.admittime + pd.Timedelta(minutes=draw.randrange(-600, 6000))
            stored = charted + pd.Timedelta(minutes=draw.randrange(900))
            times = draw.choice([(charted, stored), (charted, stored), (charted, None), (None, None)])
            category = draw.choice(["Nursing", "Radiology", "Physician "])
            error = "1" if draw.random() < 0.1 else None
            rows.append((stay.subject_id, stay.hadm_id, charted.date(), *times, category, "Report", error))
        for _ in range(draw.choice([0, 1, 1, 1, 2, 3])):
            date, kind = (
                (stay.dischtime + draw.randrange(2) * DAY).date(),
                draw.choice(["Report", "Addendum"]),
            )
            rows.append((stay.subject_id, stay.hadm_id, date, None, None, SUMMARY, kind, None))
    rows += [("1", None, "2100-01-01", None, None, SUMMARY, "Report", None)]
    draw.shuffle(rows)
    columns = "subject_id hadm_id chartdate charttime storetime category description iserror"
    notes = pd.DataFrame(rows, columns=columns.split())
    notes["text"] = [
        f'Admission Date: [**2101-1-{index}**]\nDr. N{index}, M.D. gave 2.5 mg --- "twice",\r\n___ pH 7.35 '
        if draw.random() < 0.7
        else "Unchanged."
        for index in range(len(notes))
    ]
    return notes


def dotted(code: str, version: int, is_procedure: bool) -> str:
    if is_procedure:
        return code if version == 10 else f"{code[:2]}.{code[2:]}"
    width = 4 if version == 9 and code.startswith("E") else 3
    return f"{code[:width]}.{code[width:]}".rstrip(".")


def labels(diagnoses: pd.DataFrame, procedures: pd.DataFrame, version: int) -> pd.DataFrame:
    """A row for each code of each stay."""
    rows = pd.concat([diagnoses.assign(procedure=False), procedures.assign(procedure=True)])
    rows = rows.rename(columns={"icd9_code": "icd_code"}).dropna(subset="icd_code")
    if "icd_version" in rows:
        rows = rows[rows.icd_version == str(version)]
    rows["code"] = [dotted(row.icd_code, version, row.procedure) for row in rows.itertuples()]
    return rows.drop_duplicates(["hadm_id", "code"]).reset_index(drop=True)


def joined(notes: pd.DataFrame) -> pd.Series:
    return notes.groupby("hadm_id").text.agg("\n\n".join)


def laat_summaries(notes: pd.DataFrame) -> pd.Series:
    summaries = notes[notes.category == SUMMARY]
    ordered = summaries.sort_values(["chartdate", "description"], ascending=[True, False], kind="stable")
    return joined(ordered.drop_duplicates(["hadm_id", "text"]))


def readmissions(stays: pd.DataFrame) -> pd.DataFrame:
    stays = stays.sort_values(["subject_id", "admittime"])
    planned = stays.admission_type.isin(["ELECTIVE", "SURGICAL SAME DAY ADMISSION"])
    outpatient = stays.admission_type.str.endswith("OBSERVATION")
    following = stays.admittime.mask(planned | outpatient).groupby(stays.subject_id).shift(-1)
    stays["readmitted"] = following.groupby(stays.subject_id).bfill()
    stays["label"] = (stays.readmitted - stays.dischtime) / DAY < 30
    died = stays.deathtime.notna() | (stays.hospital_expire_flag == "1")
    return stays[(stays.admission_type != "NEWBORN") & ~died].set_index("hadm_id")


def before_readmission(notes: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    """The notes that are not sure to have been written after the next unplanned admission."""
    earliest = notes.storetime.fillna(notes.charttime).fillna(notes.chartdate)
    readmitted = stays.readmitted.mask(
        stays.readmitted == stays.readmitted.dt.normalize(), stays.readmitted + DAY
    )
    return notes[~(earliest > readmitted.reindex(notes.hadm_id).array)]


def early_notes(notes: pd.DataFrame, cutoffs: pd.Series) -> pd.Series:
    """Those that are sure to have been written before their stay's cut-off."""
    notes = notes[(notes.category != SUMMARY) & notes.iserror.isna()]
    known = notes.storetime.fillna(notes.charttime).fillna(notes.chartdate)
    notes = notes.assign(
        known=known.mask(known == known.dt.normalize(), known + DAY - pd.Timedelta(seconds=1))
    )
    return joined(
        notes[notes.known < cutoffs.reindex(notes.hadm_id).array].sort_values("known", kind="stable")
    )


def clinicalbert_notes(notes: pd.DataFrame, stays: pd.DataFrame, days: int | None) -> pd.Series:
    notes = notes.merge(stays.reset_index()[["subject_id", "hadm_id", "admittime"]])
    notes = notes.sort_values("chartdate", kind="stable")
    if days is None:
        return notes[notes.category == SUMMARY].groupby("hadm_id").text.last().map(clean)
    return joined(notes[(notes.chartdate - notes.admittime.dt.normalize()) / DAY < days]).map(clean)


def clean(text: str) -> str:
    text = re.sub("[\r\n]", " ", text).strip().lower()
    text = re.sub(r"\d+\.", "", re.sub(r"\[[^]]*]", "", text))
    text = text.replace("dr.", "doctor").replace("m.d.", "md")
    return re.sub("--|__|==", "", text.replace("admission date:", "").replace("discharge date:", ""))
