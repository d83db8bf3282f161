//! Writes a pack's specs out. A pack is untrusted, so each is checked and then written anew from its values.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use clinlab_experiment::{Experiment, ExperimentResolver};
use clinlab_report::{Pack, Run, Settings, printable};
use clinlab_runs::write_atomically;
use clinlab_spec::{Error, HubModel, Resolved, Result, Spec, StoredSpec};
use clinlab_sweep::SpecResolver;
use serde_json::{Value, json};

use super::DATA;

/// What was written.
pub struct Unpacked {
    /// A sweep with a variant for each spec, named as its file is.
    pub sweep: PathBuf,
    /// Each spec's, by that name.
    pub settings: BTreeMap<String, Settings>,
}

/// Where the packed input `name` is. `data` may be the data folder, the project around it, or a folder that `name` lists.
pub fn locate(data: &Path, name: &Path) -> PathBuf {
    let steps = Vec::from_iter(name.components());
    let ends = (1..steps.len()).map(|skipped| PathBuf::from_iter(&steps[skipped..]));
    let mut places =
        [name.into(), Path::new("data").join(name)].into_iter().chain(ends).map(|end| data.join(end));
    let itself = || name.file_name().is_some_and(|last| data.ends_with(last)).then(|| data.into());
    places.find(|place| place.exists()).or_else(itself).unwrap_or_else(|| data.join(name))
}

/// A spec that reads nothing but the data folder, the Hub's models and the pack's other specs.
fn validate(
    name: &str,
    pack: &Pack,
    resolver: &ExperimentResolver,
    place: &dyn Fn(&Path) -> String,
) -> Result<Resolved> {
    let refusal = |cause: String| {
        Error::input(format!("the packed spec {name} {}", printable(&cause)))
            .help("`clinlab pack` never writes such a spec; get a new copy of the pack")
    };
    let (catalog, entries) = resolver.registry();
    let text = &pack.specs[name];
    let raw: Value =
        toml::from_str(text).map_err(|cause| refusal(format!("is not TOML: {}", cause.message())))?;
    if let Some(key) = ["extends", "unset", "sweep", "claims"].into_iter().find(|key| raw.get(key).is_some())
    {
        return Err(refusal(format!("has `{key}`")));
    }
    let flags = StoredSpec::parse(text, catalog.upgrades).flags();
    let mut resolved = Experiment::check(Spec::parse(name, text, &flags, catalog, entries)?)?.into_parts().1;
    resolved.rewrite_paths(|setting, _| {
        let written = raw.pointer(&setting.pointer()).unwrap_or(&Value::Null);
        let (path, stage) =
            (written.as_str().unwrap_or_default(), written["from"].as_str().unwrap_or_default());
        let inside = path.strip_prefix(DATA).filter(|rest| !rest.replace("$$", "").contains('$'));
        let inside = inside.map(|rest| PathBuf::from(rest.replace("$$", "$")));
        match inside.filter(|inside| inside.components().all(|step| matches!(step, Component::Normal(_)))) {
            Some(inside) => Ok(place(&inside).into()),
            None if HubModel::parse(path)
                .is_some_and(|model| model.is_pinned() || model.name.contains('/'))
                || pack.specs.contains_key(stage) =>
            {
                Ok(written.clone())
            }
            None => Err(refusal(format!("reads outside the data folder, at `{}`", setting.key))),
        }
    })?;
    Ok(resolved)
}

/// Writes all the specs of `pack` into `folder`, and a sweep of these of its `runs`. `place` says how the path of an
/// input is written, given its name.
pub fn unpack(
    pack: &Pack,
    runs: &[&Run],
    folder: &Path,
    resolver: &ExperimentResolver,
    place: &dyn Fn(&Path) -> String,
) -> Result<Unpacked> {
    let is_missing = |name: &&String| {
        name.split_once('/').is_none_or(|(kind, name)| resolver.registry().0.find(kind, name).is_none())
    };
    if let Some(name) = pack.plugins.iter().find(is_missing) {
        return Err(Error::input(format!(
            "the pack needs the plug-in {}, which this program lacks",
            printable(name)
        ))
        .help(
            "use a program that is built with that plug-in; `report` and `verify --recorded` work without it",
        ));
    }
    let validated = pack.specs.keys().map(|name| Ok((name, validate(name, pack, resolver, place)?)));
    let mut settings = BTreeMap::new();
    for (name, resolved) in validated.collect::<Result<Vec<_>>>()? {
        write_atomically(&folder.join("specs").join(name), resolved.to_toml(&[]))?;
        settings.insert(name.clone(), Settings::of(&resolved));
    }
    let mut variants = json!({});
    for Run { spec, seed, .. } in runs {
        match variants[spec]["seeds"].as_array_mut() {
            Some(seeds) => seeds.push(json!(seed)),
            None => variants[spec] = json!({ "extends": format!("specs/{spec}"), "seeds": [seed] }),
        }
    }
    let (sweep, text) =
        (folder.join("sweep.toml"), toml::to_string(&json!({ "sweep": { "variants": variants } })));
    write_atomically(
        &sweep,
        text.map_err(|cause| Error::input(format!("the pack's seeds cannot be written: {cause}")))?,
    )?;
    Ok(Unpacked { sweep, settings })
}
