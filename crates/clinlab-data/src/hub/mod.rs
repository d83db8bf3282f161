//! Puts a pretrained model in its folder, whole or not at all: from Hugging Face's cache, or else from the Hub.

mod cache;
mod client;
mod files;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use cache::HubCache;
use client::Client;
use clinlab_runs::{Observer, Report, create_private_dir, write_atomically};
use clinlab_spec::{AtPath, ErrorKind, HubModel, Result};
use files::{CONFIGS, OPTIONAL_FILES, TOKENIZERS, WEIGHTS, listed_files};

/// Records the commit that a branch or tag stands for now, and gives the model at that commit. Without the Hub, it is
/// the commit that Hugging Face's cache has.
pub fn pin_model(model: &HubModel, observer: &dyn Observer) -> Result<HubModel> {
    let (client, cache) = (Client::new(model, observer), HubCache::of(model));
    let commit = match client.listing() {
        Ok(listing) => listing.commit,
        Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
        Err(error) => cache.commit().ok_or(error)?,
    };
    let pinned =
        model.at_commit(&commit).ok_or_else(|| client.failure("the Hub did not return a commit hash"))?;
    cache.share_commit(&pinned.revision);
    write_atomically(&model.pin(), &pinned.revision).map(|()| pinned)
}

/// Puts the files that an encoder and its tokenizer need in the folder of the pinned `model`. `check_config` gets a
/// folder with the configuration before any other file is fetched.
pub fn fetch_model(
    model: &HubModel,
    check_config: &dyn Fn(&Path) -> Result<()>,
    observer: &dyn Observer,
) -> Result<()> {
    let (target, client, cache) = (model.folder(), Client::new(model, observer), HubCache::of(model));
    let root = target.parent().unwrap_or(Path::new("."));
    create_private_dir(root)?;
    // Two processes must not append to one download.
    let lock_path = target.with_added_extension("lock");
    let lock = File::create(&lock_path).writing(&lock_path)?;
    // Some cluster file systems have no locks.
    lock.lock()
        .or_else(|cause| if cause.kind() == io::ErrorKind::Unsupported { Ok(()) } else { Err(cause) })
        .writing(&lock_path)?;
    if target.exists() {
        return Ok(());
    }
    // A cache may lack small files that change a result, such as the tokenizer's settings, so the Hub is asked if it can be.
    let folder = target.with_added_extension("partial");
    let offered = match cache.has_model() && !folder.exists() {
        true => client.listing_if_reachable(),
        false => Some(client.listing()?),
    };
    let mut fetcher =
        Fetcher { client, cache, offered: offered.map(|it| it.files), folder, fetched: Vec::new() };
    let outcome = fetcher.fetch_all(check_config);
    if outcome.is_err() && fetcher.offered.is_none() {
        _ = fs::remove_dir_all(&fetcher.folder);
    }
    outcome?;
    fs::rename(&fetcher.folder, &target).writing(&target)?;
    for name in &fetcher.fetched {
        fetcher.cache.share_file(name, &target.join(name));
    }
    observer.report(Report::Notice(&match fetcher.offered {
        Some(_) => format!("fetched {model}"),
        None => format!(
            "took {model} from the Hugging Face cache without the Hub: {}. If the model also has tokenizer settings or \
             a sentence-transformers modules.json, remove {} and run once with a network",
            fetcher.fetched.join(", "),
            target.display()
        ),
    }));
    Ok(())
}

struct Fetcher<'a> {
    client: Client<'a>,
    cache: HubCache,
    /// The model's files on the Hub. Unset, the cache's are all that there are.
    offered: Option<Vec<String>>,
    /// Where the files gather. It outlasts a failure, so that the next attempt resumes.
    folder: PathBuf,
    fetched: Vec<String>,
}

impl Fetcher<'_> {
    fn fetch_all(&mut self, check_config: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
        self.first_of(&CONFIGS)?;
        check_config(&self.folder)?;
        let weights = self.first_of(&WEIGHTS)?;
        for name in TOKENIZERS.into_iter().chain(OPTIONAL_FILES) {
            self.first_of(&[name])?;
        }
        for name in listed_files(&self.folder, weights)? {
            self.fetch(&name)?;
        }
        Ok(())
    }

    /// Fetches the first of `names` that the model has, and gives that name.
    fn first_of(&mut self, names: &[&'static str]) -> Result<Option<&'static str>> {
        let is_offered = |name: &&str| match &self.offered {
            Some(offered) => offered.iter().any(|file| file == name),
            None => self.cache.file(name).is_some(),
        };
        names.iter().copied().find(is_offered).map(|name| self.fetch(name).map(|()| name)).transpose()
    }

    fn fetch(&mut self, name: &str) -> Result<()> {
        self.fetched.push(name.into());
        let path = self.folder.join(name);
        if path.exists() {
            return Ok(());
        }
        create_private_dir(path.parent().unwrap_or(&self.folder))?;
        let incomplete = path.with_added_extension("incomplete");
        if let Some(cached) = self.cache.file(name) {
            // What is there may be a link to the cached file itself, which a copy would then empty.
            _ = fs::remove_file(&incomplete);
            // A link takes no space, but cannot cross file systems.
            fs::hard_link(&cached, &incomplete)
                .or_else(|_| fs::copy(&cached, &incomplete).map(drop))
                .writing(&path)?;
        } else {
            self.client.download(name, &incomplete)?;
        }
        fs::rename(&incomplete, &path).writing(&path)
    }
}
