//! Downloads the open files that a card lists.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use clinlab_runs::{Observer, Report, create_private_dir, write_with};
use clinlab_spec::{AtPath, Error, Result};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::card::{AfterDownload, Download};

/// The most bytes in a download, and in what it unpacks to.
const LARGEST: u64 = 16 << 30;
const PATIENCE: Duration = Duration::from_secs(60);

/// The proxy for `url`. As in curl and Python, the variable for its scheme comes before `ALL_PROXY`.
fn proxy(url: &str) -> Option<ureq::Proxy> {
    let (any, uri) = (ureq::Proxy::try_from_env()?, url.parse().ok()?);
    if any.is_no_proxy(&uri) {
        return None;
    }
    let names =
        if url.starts_with("https:") { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    names.into_iter().find_map(|name| ureq::Proxy::new(&std::env::var(name).ok()?).ok()).or(Some(any))
}

#[allow(deprecated, reason = "only public files are fetched, and the other provider is a long C build")]
pub(crate) fn agent(url: &str) -> ureq::Agent {
    // The system's certificates include those of a hospital's proxy.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder().tls_config(tls.build()).proxy(proxy(url));
    config.timeout_connect(Some(PATIENCE)).timeout_per_read(Some(PATIENCE)).build().into()
}

/// Hands what arrives to `keep`, and shows its progress as `work`, of which so many bytes were `done` before.
pub(crate) fn copy_body(
    body: ureq::Body,
    work: &str,
    done: u64,
    observer: &dyn Observer,
    failure: impl Fn(io::Error) -> Error,
    mut keep: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let total = body.content_length().map_or(0, |rest| done + rest);
    observer.report(Report::Began { work, unit: "bytes", done, total });
    let (mut body, mut buffer) = (body.into_with_config().limit(LARGEST).reader(), vec![0; 1 << 16]);
    while let length @ 1.. = body.read(&mut buffer).map_err(&failure)? {
        keep(&buffer[..length])?;
        observer.report(Report::Advanced(length as u64));
    }
    observer.report(Report::Ended);
    Ok(())
}

impl Download {
    /// Puts the file in its place below `root`, whole or not at all. Gives `false` if it was there already.
    pub fn fetch(&self, root: &Path, observer: &dyn Observer) -> Result<bool> {
        let target = root.join(&self.to);
        if target.exists() {
            if let (AfterDownload::Keep, Some(_)) = (self.then, &self.sha256) {
                let mut sum = Sha256::new();
                File::open(&target).and_then(|mut file| io::copy(&mut file, &mut sum)).reading(&target)?;
                let differs = |cause| {
                    Error::input(format!("{}: {cause}", target.display())).help("remove it, and fetch again")
                };
                self.verify(sum).map_err(differs)?;
            }
            return Ok(false);
        }
        let folder = target.parent().unwrap_or(root);
        create_private_dir(root)?;
        let mut file = tempfile::tempfile_in(root).writing(root)?;
        self.receive(&mut file, root, observer)?;
        file.rewind().writing(root)?;
        match self.then {
            AfterDownload::Keep => write_with(&target, |out| io::copy(&mut file, out).map(drop))?,
            AfterDownload::Gzip => write_with(&target, |out| {
                let mut out = GzEncoder::new(out, Compression::default());
                io::copy(&mut file, &mut out).and_then(|_| out.try_finish())
            })?,
            AfterDownload::Unzip => {
                let mut archive = zip::ZipArchive::new(file).map_err(|cause| self.failure(cause))?;
                let sizes = (0..archive.len())
                    .map(|index| archive.by_index_raw(index).map(|it| u128::from(it.size())));
                if sizes.sum::<Result<u128, _>>().map_err(|cause| self.failure(cause))? > LARGEST.into() {
                    return Err(self.failure("it unpacks to over 16 GiB"));
                }
                create_private_dir(folder)?;
                let unpacked = tempfile::tempdir_in(folder).writing(folder)?;
                archive.extract(unpacked.path()).map_err(|cause| self.failure(cause))?;
                fs::rename(unpacked.path(), &target).writing(&target)?;
            }
        }
        Ok(true)
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::failure(format!("cannot fetch {}: {cause}", self.url))
            .help(format!("try again, or get it by other means and put it at {} in the data folder", self.to))
    }

    fn receive(&self, file: &mut File, root: &Path, observer: &dyn Observer) -> Result<()> {
        let body = agent(&self.url).get(&self.url).call().map_err(|cause| self.failure(cause))?.into_body();
        let mut sum = Sha256::new();
        copy_body(
            body,
            &self.to,
            0,
            observer,
            |cause| self.failure(cause),
            |bytes| {
                sum.update(bytes);
                file.write_all(bytes).writing(root)
            },
        )?;
        self.verify(sum).map_err(|cause| self.failure(cause))
    }

    fn verify(&self, sum: Sha256) -> Result<(), String> {
        let found = format!("{:x}", sum.finalize());
        let expected = self.sha256.as_ref().filter(|expected| !expected.eq_ignore_ascii_case(&found));
        expected
            .map_or(Ok(()), |expected| Err(format!("its SHA-256 is {found}, and the card says {expected}")))
    }
}
