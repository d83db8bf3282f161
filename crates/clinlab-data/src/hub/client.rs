//! Requests to the Hugging Face Hub, with the token, the retries and the resumed downloads of its own client.

use std::{
    env, fmt,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use clinlab_runs::{Observer, Report};
use clinlab_spec::{AtPath, Error, HubModel, Result};
use serde::Deserialize;
use ureq::{
    Body,
    http::{Response, Uri},
};

use super::cache::{home, path_variable};
use crate::fetch::{agent, copy_body};

const MOST_RETRIES: u32 = 5;
const MOST_REDIRECTS: usize = 10;
/// It doubles with each retry.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A server that asks for a longer wait is given up on.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const DROPPED: &str = "the connection was dropped";

fn was_dropped(error: &ureq::Error) -> bool {
    let kinds = [
        ErrorKind::UnexpectedEof,
        ErrorKind::ConnectionReset,
        ErrorKind::ConnectionAborted,
        ErrorKind::BrokenPipe,
    ];
    matches!(error, ureq::Error::Io(cause) if kinds.contains(&cause.kind()))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_switched_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&value.to_uppercase().as_str()))
}

/// The token in the environment, or else the one that `hf auth login` saved.
fn token() -> Option<String> {
    let saved =
        || fs::read_to_string(path_variable("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"))).ok();
    let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    Some(token.trim().to_owned())
        .filter(|token| !token.is_empty() && !is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

/// The scheme, the host and the port.
fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?))
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A model's commit and the names of its files.
pub struct Listing {
    pub commit: String,
    pub files: Vec<String>,
}

#[derive(Deserialize)]
struct ModelInfo {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

pub struct Client<'a> {
    model: &'a HubModel,
    observer: &'a dyn Observer,
    /// Whether the cache can stand in for the Hub, so that a request is soon given up and never repeated.
    is_optional: bool,
}

impl<'a> Client<'a> {
    pub fn new(model: &'a HubModel, observer: &'a dyn Observer) -> Self {
        Self { model, observer, is_optional: false }
    }

    pub fn failure(&self, cause: impl fmt::Display) -> Error {
        Error::failure(format!("cannot download {}: {cause}", self.model))
            .help("try again with a network, or name a folder that holds the model")
    }

    /// Follows redirects. The token goes only to the Hub itself, and not to the store that it sends large files from.
    /// Gives nothing if a connection was made and then dropped.
    fn follow(&self, path: &str, first_byte: u64) -> Result<Option<Response<Body>>> {
        if let Some(switch) =
            ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_switched_on(name))
        {
            return Err(self.failure(format_args!(
                "{switch} is set, and the Hugging Face cache does not have all of it"
            )));
        }
        let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let mut url = format!("{}/{path}", hub.trim_end_matches('/'));
        for _ in 0..MOST_REDIRECTS {
            let timeout = self.is_optional.then_some(OPTIONAL_REQUEST_TIMEOUT);
            let mut request = agent(&url)
                .get(&url)
                .config()
                .timeout_global(timeout)
                .max_redirects(0)
                .http_status_as_error(false)
                .build();
            if let Some(token) = token().filter(|_| origin(&url) == origin(&hub)) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            if first_byte > 0 {
                request = request.header("Range", format!("bytes={first_byte}-"));
            }
            let response = match request.call() {
                Err(cause) if was_dropped(&cause) => return Ok(None),
                response => response.map_err(|cause| self.failure(cause))?,
            };
            url = match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(place) if place.starts_with('/') => origin(&url).unwrap_or_default() + place,
                Some(place) => place.into(),
                None => return Ok(Some(response)),
            };
        }
        Err(self.failure("there are too many redirects"))
    }

    /// A successful response, or 416 if the file has no `first_byte`. A busy or unsteady server is asked again.
    fn get(&self, path: &str, first_byte: u64) -> Result<Response<Body>> {
        let mut retries = if self.is_optional { MOST_RETRIES } else { 0 };
        loop {
            let backoff = FIRST_WAIT * (2 << retries);
            retries += 1;
            let Some(response) = self.follow(path, first_byte)? else {
                if retries > MOST_RETRIES {
                    return Err(self.failure(DROPPED));
                }
                self.wait(backoff, DROPPED)?;
                continue;
            };
            let (status, model) = (response.status().as_u16(), self.model);
            let cause = format!("the Hugging Face Hub answers {status}");
            let asked = header(&response, "retry-after").and_then(|seconds| seconds.trim().parse().ok());
            let wait = asked.map_or(backoff, Duration::from_secs);
            match status {
                200 | 206 => return Ok(response),
                416 if first_byte > 0 => return Ok(response),
                401 | 403 | 404 => {
                    return Err(Error::input(format!(
                        "`{}` is not a folder, and {cause} for {model}",
                        model.name
                    ))
                    .help("correct the name or the path; a gated model needs HF_TOKEN, or `hf auth login`"));
                }
                429 | 500 | 502..=504 if retries <= MOST_RETRIES && wait <= LONGEST_WAIT => {
                    self.wait(wait, &cause)?
                }
                _ => return Err(self.failure(cause)),
            }
        }
    }

    fn wait(&self, time: Duration, cause: &str) -> Result<()> {
        self.observer.report(Report::Notice(&format!("{cause}; trying again in {} s", time.as_secs_f32())));
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.observer.check_interrupted()?;
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    pub fn listing(&self) -> Result<Listing> {
        let path =
            format!("api/models/{}/revision/{}", self.model.name, self.model.revision.replace('/', "%2F"));
        let text = self.get(&path, 0)?.body_mut().read_to_string().map_err(|cause| self.failure(cause))?;
        let ModelInfo { sha, siblings } = serde_json::from_str(&text).map_err(|cause| self.failure(cause))?;
        Ok(Listing { commit: sha, files: siblings.into_iter().map(|file| file.rfilename).collect() })
    }

    pub fn listing_if_reachable(&self) -> Option<Listing> {
        Self { is_optional: true, ..*self }.listing().ok()
    }

    /// Completes the file `name` at `path`, from whatever part of it is there.
    pub fn download(&self, name: &str, path: &Path) -> Result<()> {
        let mut file = File::options().create(true).append(true).open(path).writing(path)?;
        let length = |file: &File| file.metadata().map(|metadata| metadata.len()).reading(path);
        let (mut furthest, mut retries) = (length(&file)?, 0);
        loop {
            let Err(error) = self.append_rest(name, &mut file, path)? else {
                return file.sync_all().writing(path);
            };
            // A connection that drops now and then is tried again for as long as the file grows.
            retries = if length(&file)? > furthest { 0 } else { retries + 1 };
            furthest = furthest.max(length(&file)?);
            if retries >= MOST_RETRIES {
                return Err(error);
            }
            self.wait(FIRST_WAIT * (1 << retries), &format!("the download of {name} broke off"))?;
        }
    }

    /// One attempt. The inner error is a broken transfer, which another attempt may complete.
    fn append_rest(&self, name: &str, file: &mut File, path: &Path) -> Result<Result<()>> {
        let source = format!("{}/resolve/{}/{name}", self.model.name, self.model.revision);
        let mut done = file.metadata().reading(path)?.len();
        let mut response = self.get(&source, done)?;
        let resumes =
            header(&response, "content-range").is_some_and(|it| it.starts_with(&format!("bytes {done}-")));
        if done > 0 && !(response.status() == 206 && resumes) {
            if response.status() != 200 {
                response = self.get(&source, 0)?;
            }
            done = 0;
            file.set_len(0).writing(path)?;
        }
        let mut is_disks_fault = false;
        let keep = |bytes: &[u8]| file.write_all(bytes).inspect_err(|_| is_disks_fault = true).writing(path);
        let outcome =
            copy_body(response.into_body(), name, done, self.observer, |cause| self.failure(cause), keep);
        if is_disks_fault { outcome.map(Ok) } else { Ok(outcome) }
    }
}
