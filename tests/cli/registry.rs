//! What ships in `registry/` and `experiments/`.

use std::path::{Path, PathBuf};

use clinlab_kernels::Compute;
use clinlab_models::{
    CriterionConfig, Labels, NetworkConfig, Padding, VocabularyInfo, conformance, generation::Seq2SeqConfig,
};
use clinlab_nn::Builder;
use clinlab_runs::Array;
use clinlab_spec::{Entries, Spec};
use walkdir::WalkDir;

use crate::project::Project;

/// The encoders that only a generator can have.
pub const GENERATORS_ENCODERS: [&str; 2] = ["named", "encoder-decoder"];

pub fn specs_in(folder: &str) -> Vec<PathBuf> {
    let all = WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).sort_by_file_name();
    let paths = all.into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect()
}

/// Flags that make a language model tiny and new, and nothing for another encoder.
pub fn from_scratch(encoder: &str) -> &'static [&'static str] {
    match encoder {
        "bert" | "clinicalbert" | "roberta" => {
            &["unset=encoder.weights", "encoder.hidden=16", "encoder.layers=2", "encoder.positions=16"]
        }
        "fine-tune" | "tagger" => {
            &["encoder.type=bert", "encoder.hidden=16", "encoder.layers=2", "encoder.positions=16"]
        }
        "plm-icd" => &[
            "unset=encoder.weights",
            "encoder.hidden=16",
            "encoder.layers=2",
            "encoder.positions=16",
            "encoder.length=8",
        ],
        "elmo" => {
            &["unset=encoder.weights", "encoder.filters=[8,8,8]", "encoder.hidden=12", "encoder.projection=8"]
        }
        _ => &[],
    }
}

/// Flags that make any encoder small. A transformer reads what `Project::write_modernbert` writes.
pub fn small_encoder(encoder: &str) -> &'static [&'static str] {
    match encoder {
        "residual-cnn" => &["encoder.windows=[2,3]", "encoder.filters=8"],
        "dense-cnn" => &["encoder.layers=2", "encoder.filters=48"],
        "transformer" => &["encoder.weights=modern"],
        "gru" | "bigru" | "bilstm" => &["encoder.hidden=16"],
        name => from_scratch(name),
    }
}

pub fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

fn entries() -> Entries {
    Entries::default().with_project(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn network_config(
    recipe: &Path,
    flags: &[&str],
    exclusive: bool,
) -> Option<(NetworkConfig, CriterionConfig)> {
    let (catalog, flags) =
        (clinlab_experiment::catalog(), flags.iter().map(|flag| flag.to_string()).collect::<Vec<_>>());
    let mut spec = Spec::load(recipe, &flags, &catalog, &entries()).unwrap();
    if !spec.sets("encoder") || spec.sets("decoder") {
        return None;
    }
    let network = NetworkConfig::assemble(&mut spec, Padding::default());
    let criterion = CriterionConfig::assemble(&mut spec, network.as_ref(), exclusive);
    let unfit = |error: clinlab_spec::Error| {
        assert!(error.diagnostics().concat().contains("this head embeds the labels' titles"), "{error}")
    };
    spec.finish(network.zip(criterion)).map(|(configs, _)| configs).map_err(unfit).ok()
}

fn conform((network, criterion): &(NetworkConfig, CriterionConfig), name: &str) {
    let compute = Compute::open(Default::default(), Some(1)).unwrap();
    let verdict = compute.install(|| conformance::check(network, criterion, compute.device()));
    assert_eq!(verdict, Ok(()), "{name}");
}

#[test]
fn every_neural_recipe_passes_the_conformance_kit() {
    let recipes = specs_in("registry/models");
    let neural: Vec<_> = recipes
        .iter()
        .filter(|path| !["tagger", "t5"].contains(&stem(path)))
        .filter_map(|path| Some((path, network_config(path, from_scratch(stem(path)), false)?)))
        .collect();
    assert_eq!(neural.len(), 18);
    for (path, network_config) in neural.iter() {
        conform(network_config, &path.display().to_string());
    }
}

#[test]
fn every_generator_passes_the_conformance_kit() {
    let (catalog, entries) = (clinlab_experiment::catalog(), entries());
    let compute = Compute::open(Default::default(), Some(1)).unwrap();
    for (recipe, more) in [
        ("seq2seq", "encoder.topic.type=bilstm"),
        ("graphseq", ""),
        ("medwriter", "encoder.graph.layers=2 encoder.graph.feed_forward=16"),
    ] {
        let flags = format!("encoder.topic.hidden=12 decoder.hidden=32 decoder.attention=16 {more}");
        let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        let mut spec =
            Spec::load(&specs_in(&format!("registry/models/{recipe}.toml"))[0], &flags, &catalog, &entries)
                .unwrap();
        let generator = Seq2SeqConfig::assemble(&mut spec).unwrap();
        assert_eq!(
            compute.install(|| conformance::check_generator(&generator, compute.device())),
            Ok(()),
            "{recipe}"
        );
    }
}

#[test]
fn every_encoder_goes_with_every_head_whose_input_it_supplies() {
    let (catalog, base) = (clinlab_experiment::catalog(), &specs_in("experiments/quickstart.toml")[0]);
    let (project, mut refused) = (Project::new(), 0);
    project.write_modernbert();
    let weights = format!("encoder.weights={}", project.path("modern").display());
    for encoder in catalog
        .components("encoder")
        .into_iter()
        .filter(|encoder| !GENERATORS_ENCODERS.contains(&encoder.name))
    {
        let small: &[&str] = match encoder.name {
            "residual-cnn" => &["encoder.windows=[2,3]", "encoder.filters=8"],
            "dense-cnn" => &["encoder.layers=2", "encoder.filters=16"],
            "transformer" => &[&weights, "encoder.allow_spare_tokens=true"],
            name => from_scratch(name),
        };
        // spans.rs trains every encoder under the heads that tag.
        for head in catalog
            .components("head")
            .into_iter()
            .filter(|head| !["token-classifier", "crf"].contains(&head.name))
        {
            let flags = [format!("encoder.type={}", encoder.name), format!("head.type={}", head.name)];
            let flags = [&[&*flags[0], &flags[1]], small].concat();
            // JointLAAT has no multiclass loss, and a softmax leaves a bias that all labels share no gradient.
            match network_config(base, &flags, !["joint-laat", "cross-attention"].contains(&head.name)) {
                Some(network_config) => conform(&network_config, &flags.join(" ")),
                None => refused += 1,
            }
        }
    }
    // The four language models, under the five heads that read titles.
    assert_eq!(refused, 20);
}

#[test]
fn laat_has_the_parameters_that_its_shapes_imply() {
    let (laat, _) = network_config(&specs_in("registry/models/laat.toml")[0], &[], false).unwrap();
    let labels: Vec<_> = (0..8929).map(|label| label.to_string()).collect();
    let compute = Compute::open(Default::default(), Some(1)).unwrap();
    let (_, weights) = laat
        .build(
            VocabularyInfo::invented(10),
            0,
            |_| Ok(Array::zeros([10, 100])),
            &Labels::invented(&labels, 10),
            Builder::new(0, compute.device()),
        )
        .unwrap();
    assert_eq!(weights.trainable_count(), 16_763_105);
}

#[test]
fn every_experiment_passes_check_without_a_warning() {
    let project = Project::new();
    let checked = project.command("check").args(specs_in("experiments")).output().unwrap();
    let lines: Vec<_> = str::from_utf8(&checked.stdout).unwrap().lines().collect();
    assert_eq!(lines.len(), specs_in("experiments").len());
    for line in lines.iter() {
        assert!(line.contains(r#""ok":true,"errors":[],"warnings":[]"#), "{line}");
    }
}

#[test]
fn the_reference_is_up_to_date() {
    let stale = Project::new().clinlab("reference").stdout != include_str!("../../docs/reference.md");
    assert!(!stale, "write the output of `clinlab reference` to docs/reference.md");
}

#[test]
fn the_schema_is_up_to_date() {
    let stale = Project::new().clinlab("schema").stdout != include_str!("../../registry/schema.json");
    assert!(!stale, "write the output of `clinlab schema` to registry/schema.json");
}
