//! The one error type of the workspace.

use std::{any::Any, fmt, io, path::Path};

use serde::{Deserialize, Serialize};

/// Whose problem an error is, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad spec, flag or input file.
    Input,
    /// Work that was rightly asked for could not be done.
    Failure,
    /// The user or a scheduler asked for a stop.
    Interrupted,
    /// Training left the finite numbers, as it would again with the same settings.
    Diverged,
    /// Training reached the epoch at which a search judges it.
    Pruned,
    /// There is no room to write. The work is sound, and can go on once there is.
    DiskFull,
    /// Another process has taken the work over.
    Replaced,
    /// A GPU failed in mid-work. What was stored before is sound, and the work can go on in a new process.
    DeviceFailed,
}

/// A message that names the place and the cause, with the remedy kept apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    diagnostics: Vec<String>,
    /// The table of the spec whose sizes are at fault.
    #[serde(skip)]
    pub(crate) oversized: Option<String>,
    #[serde(skip)]
    is_damage: bool,
}

/// A result with this workspace's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message, help: None, diagnostics: Vec::new(), oversized: None, is_damage: false }
    }

    /// An error in a spec, flag or input file.
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// An error in carrying out valid work.
    pub fn failure(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failure, message)
    }

    /// A stop on request.
    #[doc(hidden)]
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted").help("repeat the command to resume")
    }

    /// A stored file that is not as it was written.
    #[doc(hidden)]
    pub fn damage(message: impl fmt::Display) -> Self {
        Self { is_damage: true, ..Self::input(message) }
    }

    /// Whether this is an [`Error::damage`], which making the file again would repair.
    #[doc(hidden)]
    pub fn is_damage(&self) -> bool {
        self.is_damage
    }

    /// Adds the remedy.
    #[must_use]
    pub fn help(self, help: impl fmt::Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Blames the sizes in the spec's `table`, which [`Resolved::name_sizes`](crate::Resolved::name_sizes) can then list.
    #[doc(hidden)]
    #[must_use]
    pub fn oversized(self, table: &str) -> Self {
        Self { oversized: Some(table.into()), ..self.help(format!("lower the sizes in [{table}]")) }
    }

    /// Sums up `count` mistakes in the spec called `name`, and shows the first hundred.
    #[doc(hidden)]
    pub fn mistakes(name: &str, count: usize, excerpts: impl Iterator<Item = String>) -> Self {
        let error = Self::input(format!("{name} has {count} mistake{}", if count == 1 { "" } else { "s" }));
        Self { diagnostics: excerpts.take(100).collect(), ..error }
    }

    /// The same error, naming `to` wherever it named the path `from`.
    #[must_use]
    #[doc(hidden)]
    pub fn moved(self, from: &Path, to: &Path) -> Self {
        Self { message: self.message.replace(&*from.to_string_lossy(), &to.to_string_lossy()), ..self }
    }

    /// Whose problem this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The place and the cause.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about the error, or nothing.
    pub fn remedy(&self) -> &str {
        self.help.as_deref().unwrap_or_default()
    }

    /// The source excerpts that this error sums up.
    #[doc(hidden)]
    pub fn diagnostics(&self) -> &[String] {
        &self.diagnostics
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for diagnostic in &self.diagnostics {
            writeln!(f, "{diagnostic}\n")?;
        }
        write!(f, "error: {}", self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

/// Names the file that an operation failed on.
pub trait AtPath<T> {
    /// The file could not be read, which makes it a bad input.
    fn reading(self, path: &Path) -> Result<T>;
    /// The file could not be written.
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T, E: fmt::Display + Any> AtPath<T> for Result<T, E> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let error = Error::input(format!("cannot read {}: {cause}", path.display()));
            if path.exists() { error } else { error.help("correct the path, or put the file there") }
        })
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
            let message = format!("cannot write {}: {cause}", path.display());
            match (&cause as &dyn Any).downcast_ref().map(io::Error::kind) {
                Some(StorageFull | QuotaExceeded | FileTooLarge) => Error::new(ErrorKind::DiskFull, message)
                    .help("the disk is full: free some space (see `clinlab clean`), then repeat the command"),
                _ => Error::failure(message).help("check the folder's permissions, then repeat the command"),
            }
        })
    }
}
