//! The published formats of graphs and texts.

use crate::project::{Project, fields};

fn read(kind: &str, name: &str, content: &str) -> (Project, String) {
    let project = Project::new();
    project.write(name, content);
    project.write(
        "graphs.toml",
        format!("task.type = 'generation'\naudit.leaks = 'allow'\ndata = {{ type = '{kind}', train = '{name}', valid = '{name}' }}"),
    );
    let rows = project.export("graphs.toml");
    let shown = fields(&rows[..1], "keywords entities triples")
        + " "
        + &rows[0].get("references").unwrap_or(&rows[0]["text"]).to_string();
    (project, shown.replace('"', ""))
}

#[test]
fn webnlg_gives_the_modified_triples_and_every_text() {
    let xml = r#"<benchmark><entries><entry category="Ward" eid="Id1">
        <originaltripleset><otriple>x | y | z</otriple></originaltripleset>
        <modifiedtripleset><mtriple>North_Ward | bedCount | "12"</mtriple></modifiedtripleset>
        <lex>North Ward has 12 beds.</lex><lex>Beds &amp; more.</lex></entry></entries></benchmark>"#;
    let (project, shown) = read("webnlg", "ward.xml", xml);
    assert_eq!(shown, "[] [] [[North Ward,bed count,12]] [North Ward has 12 beds.,Beds & more.]");
    project.write("ward.xml", xml.replace(" | bedCount", ""));
    project.clinlab("data inspect graphs.toml").says(2, &["ward.xml", "2 parts, not 3"]);
    project.write("ward.xml", "<a>".repeat(100_000));
    project.clinlab("data inspect graphs.toml").says(2, &["nest over 64 deep"]);
}

#[test]
fn both_forms_of_agenda_agree() {
    let text = "we use <method_0> -lrb- fast -rrb- for <task_1> .";
    let tsv = format!("Sorting Beds .\tslow sort ; triage\t<method> <task>\t0 0 1\t{text}\t0 1 -1\n");
    let json = format!(
        r#"[{{"title": "Sorting Beds .", "entities": ["slow sort", "triage"], "relations": ["slow sort -- USED-FOR -- triage"], "abstract": "{text}"}}]"#
    );
    for (name, content) in [("agenda.tsv", tsv), ("agenda.json", json)] {
        let expected = "[Sorting Beds .] [slow sort,triage] [[slow sort,used for,triage]] we use slow sort ( fast ) for triage .";
        assert_eq!(read("agenda", name, &content).1, expected);
    }
}

#[test]
fn pubtator_names_each_concept_as_its_abstract_does() {
    let text = "7|t|Zyx and ague.\n7|a|Zyx gave two people ague.\n7\t0\t3\tZyx\tChemical\tC1\n7\t8\t12\tague\tDisease\tD2\n7\tCID\tC1\tD2\n\n";
    assert_eq!(
        read("pubtator", "cdr.txt", text).1,
        "[Zyx and ague.] [Zyx,ague] [[Zyx,induces,ague]] Zyx gave two people ague."
    );
}

#[test]
fn texts_are_scored_only_by_their_own_metrics() {
    let (project, line) = (Project::new(), r#"{"prediction": "血压升高", "references": ["血压下降"]}"#);
    let done = project.piped("score - --metrics bleu1,rouge_l", line);
    assert_eq!(fields(&done.lines(), "bleu1 rouge_l"), "0.5 0.5");
    done.says(0, &["bleu1: tokenize:zh"]);
    assert_eq!(project.piped("score - --metrics bleu1 --tokenize whitespace", line).json()["bleu1"], 0.0);
    project.piped("score - --metrics bleu1,auroc", line).says(2, &["only the metrics and flags for labels"]);
}
