//! Rated pairs of terms.

use crate::project::{Project, fields, number};

const SPEC: &str = r#"
task.type = "similarity"
data = { type = "synthetic", train_notes = 200 }
embedding = { dimensions = 16, epochs = 10 }
eval.sets.pairs.path = "pairs.csv"
"#;

/// The last pair has a word that is in no note.
const PAIRS: &str =
    "Mean,TERM1,TERM2\n4,balitis,Balitis\n3,baric balitis,balitis\n1,bax,balitis\n2,zzbalitis,balitis\n";

#[test]
fn word2vec_skips_what_fasttext_spells_out() {
    let project = Project::new();
    project.write("similar.toml", SPEC);
    project.write("pairs.csv", PAIRS);
    for (kind, counts, terms) in [("word2vec", "3 1", 4), ("fasttext", "4 0", 5)] {
        let (result, run) = project.run(&format!("similar.toml --set embedding.type={kind}"));
        let metrics = &result["metrics"]["pairs"];
        assert_eq!(fields(std::slice::from_ref(metrics), "pairs skipped"), counts);
        assert_eq!(result["warnings"].to_string().contains("1 of 4 pairs"), kind == "word2vec");
        assert!(number(&metrics["spearman"]) > 0.7, "{metrics}");
        let rows = project.rows(format!("{run}/predictions/pairs.jsonl"));
        assert!((number(&rows[0]["score"]) - 1.0).abs() < 1e-6);
        assert_eq!(project.read(format!("{run}/projector/pairs-labels.tsv")).lines().count(), terms);
        assert_eq!(project.clinlab(&format!("evaluate {run} pairs.csv")).json(), *metrics);
        assert_eq!(
            project.piped(&format!("predict {run}"), "zzbalitis").json()["vector"].is_null(),
            kind == "word2vec"
        );
    }
}

#[test]
fn bad_pairs_are_refused_before_any_training() {
    let project = Project::new();
    project.write("similar.toml", SPEC);
    for (table, phrase) in [
        ("term1,term2,rating\na,b,high\n", "the rating is not a number"),
        ("term1,term2,rating\na, ,1\n", "a term is blank"),
        ("term1,rating\na,1\n", "term2"),
        ("term1,term2,rating\n", "no rows"),
    ] {
        project.write("pairs.csv", table);
        project.clinlab("run similar.toml").says(2, &["pairs.csv", phrase]);
    }
    project.write("similar.toml", SPEC.replace("eval.", "# "));
    project.clinlab("run similar.toml").says(2, &["no pairs to compare"]);
}
