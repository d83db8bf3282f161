//! A hospital's own tables, with a stay on each side of every rule.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::project::{Project, fields, number};

const SPEC: &str = r#"
task.type = "binary"
audit.leaks = "allow" # the tests are of the cohort, whose stays are divided in order
split = { type = "order", valid_share = 0.3, test_share = 0.0 }

[data]
type = "hospital"
target = "readmission"
observed_until = "2020-12-31"
admissions = { path = "stays.csv", stay = "Visit", patient = "MRN", admitted = "In", discharged = "Out" }
notes = { path = "notes.csv", stay = "Visit" }
diagnoses = { path = "diagnoses.csv" }
procedures = { path = "procedures.csv" }
"#;

const STAYS: &str = "Visit,MRN,In,Out,died,admission_type
a1,A,2020-01-01 08:00,2020-01-05 12:00,no,EMERGENCY
a2,A,2020-01-10 08:00,2020-01-11 12:00,no,Elective
a3,A,2020-02-04 11:59,2020-02-20 12:00,yes,URGENT
b2,B,2020-02-04 12:00,2020-02-09 12:00,no,EMERGENCY
b1,B,2020-01-01 08:00,2020-01-05 12:00,no,EMERGENCY
c1,C,2020-01-01 08:00,2020-01-05 12:00,no,NEWBORN
d1,D,2020-01-01 08:00,2020-01-15 12:00,no,EMERGENCY
d2,D,2020-01-14 08:00,,no,EMERGENCY
";

fn hospital() -> Project {
    let project = Project::new();
    let mut notes = String::from("Visit,category,time,stored,text\n");
    for [id, _, admitted] in
        STAYS.lines().skip(1).map(|line| *line.split(',').collect::<Vec<_>>().first_chunk().unwrap())
    {
        notes += &format!(
            "{id},Nursing,{admitted},,first {id}\n{id},Discharge summary,{admitted},,summary {id}\n"
        );
    }
    notes += "a1,Nursing,2020-01-02 07:00,2020-01-02 08:00,signed late\na1,Nursing,2020-01-02,,some time that day\n";
    project.write("notes.csv", notes + "a1,Nursing,2020-01-02 07:00,2020-01-02,signed that day\na1,Nursing,2020-01-02 07:59,,in time\nnone,Nursing,,,stray\n");
    project.write("stays.csv", STAYS);
    project.write("diagnoses.csv", "stay,code\na1,9604\na1,0389\nb1,486\nd1,E8497\n");
    project.write("procedures.csv", "stay,code\na1,9604\nb1,0040\n");
    project.write("own.toml", SPEC);
    project
}

#[test]
fn readmission_skips_planned_stays_and_counts_fatal_and_overlapping_ones() {
    let project = hospital();
    assert_eq!(fields(&project.export("own.toml"), "id label"), "a1 1 | a2 1 | b1 0 | b2 0 | d1 1");
    assert_eq!(
        fields(&project.export("own.toml --set data.observed_until='2020-03-01'"), "id"),
        "a1 | a2 | b1 | d1"
    );
    let reasons = [
        "of an excluded type of admission: 1",
        "died in hospital: 1",
        "not yet discharged: 1",
        "of another category: 13",
    ];
    project.clinlab("data export own.toml --output out").says(0, &reasons);
}

#[test]
fn a_split_column_is_followed_by_default() {
    let project = hospital();
    let split_of = |row: &str| match &row[..1] {
        "V" => "split",
        "a" => "test",
        "b" => "valid",
        _ => "train",
    };
    project
        .write("stays.csv", String::from_iter(STAYS.lines().map(|row| format!("{row},{}\n", split_of(row)))));
    project.write("own.toml", SPEC.replace("split = {", "# split = {"));
    project.clinlab("data export own.toml --output out").json();
    let ids =
        ["train", "valid", "test"].map(|split| fields(&project.rows(format!("out/{split}.jsonl")), "id"));
    assert_eq!(ids, ["d1", "b2 | b1", "a1 | a2"]);
}

#[test]
fn a_column_that_the_cohort_depends_on_is_not_passed_over_in_silence() {
    let project = hospital();
    project.write("stays.csv", STAYS.replace("admission_type", "Priority"));
    project.write("notes.csv", project.read("notes.csv").replacen("category", "Kind", 1));
    let export = |flags: &str| project.clinlab(&format!("data export own.toml --output out {flags}"));
    export("--set data.planned_types=['Elective']").says(2, &["`data.admissions.admission_type`"]);
    export("").says(0, &["data.admissions.admission_type", "`data.notes.category`"]);
}

#[test]
fn all_missing_columns_of_a_table_are_reported_together() {
    let project = hospital();
    project.write("stays.csv", STAYS.replace("In,Out", "Came,Left"));
    project
        .clinlab("data inspect own.toml")
        .says(2, &["data.admissions.admitted", "data.admissions.discharged"]);
}

#[test]
fn an_early_window_has_only_what_was_written_before_the_cut_off() {
    let project = hospital();
    let rows = project.export("own.toml --set data.target=mortality --set data.window=24");
    assert_eq!(fields(&rows[..3], "label text"), "0 first a1\n\nin time | 0 first a2 | 1 first a3");
    let bins = "--set task.type=multiclass --set data.target=length-of-stay --set data.stay_days=[4.5,14]";
    let rows = project.export(&format!("own.toml {bins} --set data.window=48"));
    assert_eq!(
        fields(&rows[..4], "id label"),
        "a1 0-4.5 days | a3 over 14 days | b1 0-4.5 days | b2 4.5-14 days"
    );
    let days = "--set task.type=regression --set data.target=length-of-stay --set data.window=48";
    let rows = project.export(&format!("own.toml {days}"));
    let hours: Vec<_> = rows[..4].iter().map(|row| (24.0 * number(&row["label"])).round()).collect();
    assert_eq!(hours, [100.0, 384.0, 100.0, 120.0]);
    project
        .clinlab("data inspect own.toml --set data.target=mortality")
        .says(2, &["gives away how the stay ended"]);
}

#[test]
fn a_diagnosis_never_collides_with_a_procedure() {
    let (project, coding) = (hospital(), "own.toml --set task.type=multilabel --set data.target=codes");
    project.clinlab(&format!("data inspect {coding}")).says(2, &["procedures.csv, line 2", "icd_version"]);
    let rows = project.export(&format!("{coding} --set data.icd_version=9"));
    assert_eq!(fields(&rows, "labels"), r#"["038.9","96.04","960.4"] | ["00.40","486"] | ["E849.7"]"#);
    project.write("procedures.csv", "stay,code\nb1,40\n");
    project
        .clinlab(&format!("data inspect {coding} --set data.icd_version=9"))
        .says(2, &["leading zeros", "line 2"]);
}

#[test]
fn a_resaved_table_gives_the_same_cohort_or_names_the_ambiguity() {
    let project = hospital();
    let clean = project.export("own.toml");
    let european =
        STAYS.replace("2020-01-01", "01.01.2020").replace("2020-02-04", "4.2.2020").replace(',', ";");
    project.write("stays.csv", format!("\u{feff}Admissions\n\n{european};;;;;\n").replace('\n', "\r\n"));
    project.clinlab("data inspect own.toml").says(2, &["stays.csv, line 4", "`admitted`", "date_order"]);
    assert_eq!(project.export("own.toml --set data.date_order=dmy"), clean);

    let faults = [
        ("b1,B,", "b1,b,", "one patient seems to be spelt two ways", "id_spellings=merge"),
        ("d2,D,", "a1,A,2020-01-01,,,\nd2,D,", "repeats an earlier one in 1 row", "repeated_ids=first"),
    ];
    for (clean_text, faulty, phrase, option) in faults {
        project.write("stays.csv", STAYS.replace(clean_text, faulty));
        project.clinlab("data inspect own.toml").says(2, &[phrase, "stays.csv, line"]);
        assert_eq!(project.export(&format!("own.toml --set data.{option}")), clean);
    }
    project.write("stays.csv", STAYS.replace("11:59", "11:59+01:00"));
    project.clinlab("data inspect own.toml").says(2, &["line 4", "has a time zone"]);
}

#[test]
fn damage_is_placed_and_never_quoted() {
    let project = hospital();
    let notes = project.read("notes.csv");
    let mut zipped = GzEncoder::new(Vec::new(), Compression::none());
    zipped.write_all((notes.clone() + &"a1,Nursing,,,marker\n".repeat(10_000)).as_bytes()).unwrap();
    let row = |row: &str| (notes.clone() + row).into_bytes();
    let faults = [
        ("csv.gz", zipped.finish().unwrap()[..150_000].to_vec(), "cut short"),
        ("csv", row("a1,Nursing,,,\"marker\nb1,Nursing,,,marker\n"), "line 23: a quote is never closed"),
        ("csv", row("a1,Nursing,,,\"marker\" marker\n"), "line 23: text follows the quote"),
        ("csv", row(&format!("a1,Nursing,,,{}", "marker ".repeat(3 << 20))), "line 23: over 16 MiB"),
        ("csv", row("a1,Discharge summary,marker,,marker\n"), "line 23: column `time` is not a date"),
    ];
    for (extension, bytes, phrase) in faults {
        project.write(format!("bad.{extension}"), bytes);
        let refused = project.clinlab(&format!(
            "run own.toml --set learner.type=logistic --set data.notes.path=bad.{extension}"
        ));
        refused.says(2, &[&format!("bad.{extension}, line "), phrase]);
        assert!(!refused.stderr.contains("marker") && !project.path("runs/own/default").exists());
    }
}

#[test]
fn admissions_on_one_day_give_the_same_labels_in_any_order() {
    let project = hospital();
    let rows = ["b1,B,2020-03-01,2020-03-01,N,", "b2,B,2020-03-01,2020-03-09,f,"];
    for [first, second] in [rows, [rows[1], rows[0]]] {
        project.write("stays.csv", format!("{}\n{first}\n{second}\n", STAYS.lines().next().unwrap()));
        assert_eq!(fields(&project.export("own.toml"), "id label"), "b1 1 | b2 0");
    }
}

#[test]
fn what_would_change_the_cohort_unseen_is_reported() {
    let cases = [
        ("stays.csv", "Elective", "Planned", 2, "as `data.planned_types`"),
        ("stays.csv", "Elective", "Day case", 0, "of `data.planned_types`"),
        ("notes.csv", "Discharge summary", "Letter", 2, "of `data.summary_categories`"),
        (
            "notes.csv",
            "summary,2020-01-10 08:00",
            "summary,2020-02-10 08:00",
            0,
            "written after the readmission: 1",
        ),
        (
            "stays.csv",
            "01-11 12:00,no",
            "01-11 12:00,2023-01-01",
            0,
            "is not counted as an in-hospital death",
        ),
        ("stays.csv", "01-11 12:00,no", "01-11 12:00,1900-01-01", 2, "died before the admission in 1 row"),
        ("stays.csv", "01-11 12:00,no", "01-11 12:00,Home", 2, "neither a time of death nor yes or no"),
        ("stays.csv", "2020-01-11", "2019-01-11", 0, "ends before it begins"),
        ("stays.csv", ",D,", ",1.23457E+11,", 2, "rounded a patient's id"),
    ];
    for (file, clean, changed, status, phrase) in cases {
        let project = hospital();
        project.write(file, project.read(file).replace(clean, changed));
        project.clinlab("data export own.toml --output out").says(status, &[phrase]);
    }
}

#[test]
fn follow_up_ends_at_the_last_admission_unless_the_spec_says_otherwise() {
    let project = hospital();
    // The last admission is on 4 February at noon, 30 days after a1 and b1 ended. a2 was readmitted, yet goes too.
    let unset = "own.toml --set unset=data.observed_until";
    assert_eq!(fields(&project.export(unset), "id label"), "a1 1 | b1 0");
    project.write(
        "stays.csv",
        format!("{STAYS}e1,E,2020-11-01,,no,Elective\nf1,F,2042-01-01,2020-01-03,no,URGENT\n"),
    );
    assert_eq!(fields(&project.export(unset), "id label"), "a1 1 | b1 0");
    project
        .clinlab(&format!("data export {unset} --output out"))
        .says(0, &["not followed for long enough: 3"]);
}

#[test]
fn observation_stays_are_no_readmissions_and_a_flag_alone_is_a_death() {
    let project = hospital();
    let rows = STAYS.replace("yes,URGENT", "no,EU OBSERVATION");
    let flag = |line: &str| match &line[..2] {
        "Vi" => format!("{line},hospital_expire_flag\n"),
        id => format!("{line},{}\n", u8::from(id == "b2")),
    };
    project.write("stays.csv", rows.lines().map(flag).collect::<String>());
    assert_eq!(fields(&project.export("own.toml"), "id label"), "a1 0 | a2 0 | a3 0 | b1 0 | d1 1");
    assert_eq!(project.export("own.toml --set data.observation_types=[]")[0]["label"], "1");
}

#[test]
fn calendar_days_are_those_of_the_zone_as_written() {
    let project = hospital();
    let stay = |id: &str| format!("{id},P{id},2020-01-01T22:00-05:00,2020-01-09T12:00-05:00,no,EMERGENCY\n");
    project.write("stays.csv", format!("{}\n{}{}", STAYS.lines().next().unwrap(), stay("x"), stay("y")));
    // In UTC the stay begins on 2 January, which would let the third day in. The last note has daylight saving.
    let notes = |id: &str| {
        format!(
            "{id},Nursing,2020-01-03T04:00Z,,second day {id}\n{id},Nursing,2020-01-03T00:30-04:00,,third day {id}\n"
        )
    };
    project.write("notes.csv", format!("Visit,category,time,stored,text\n{}{}", notes("x"), notes("y")));
    let early = "own.toml --set data.window=24-48h --set data.observed_until='2020-12-31T00:00Z'";
    assert_eq!(fields(&project.export(early), "text"), "second day x | second day y");
}

#[test]
fn a_summary_is_left_out_only_if_it_is_known_to_follow_the_readmission() {
    let project = hospital();
    // Both a1 and a2 are followed by an admission on 4 February.
    project.write(
        "notes.csv",
        "Visit,note_date,text\na1,2020-02-04,same day\na2,2020-02-05,next day\nb1,2020-01-05,early\n",
    );
    assert_eq!(fields(&project.export("own.toml"), "id"), "a1 | b1");
}
