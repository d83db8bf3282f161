//! Messages that point into a spec's source.

use std::{ops::Range, path::PathBuf, sync::Arc};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The text of one layer.
#[derive(Debug)]
pub(crate) struct SourceFile {
    /// A path, a registry entry or a flag, as messages show it.
    pub name: String,
    pub text: String,
    /// What the spec's relative paths start from.
    pub folder: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub source: Arc<SourceFile>,
    pub span: Range<usize>,
}

impl Location {
    /// `file:line`
    pub fn brief(&self) -> String {
        let SourceFile { name, text, .. } = &*self.source;
        if name.starts_with("--") {
            return name.clone();
        }
        format!("{name}:{}", text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub help: String,
    pub location: Option<Location>,
}

impl Diagnostic {
    pub fn error(location: Option<Location>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), help: help.into(), location }
    }

    pub fn warning(location: Option<Location>, message: String, help: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(location, message, help) }
    }

    pub fn note(location: Option<Location>, message: String) -> Self {
        Self { severity: Severity::Note, ..Self::error(location, message, "") }
    }

    /// An error with its excerpt; anything milder as one line.
    pub fn render(&self) -> String {
        if self.severity != Severity::Error {
            let place = self.location.as_ref().map_or(String::new(), |at| at.brief() + ": ");
            let help = if self.help.is_empty() { String::new() } else { format!("; {}", self.help) };
            return format!("{place}{}{help}", self.message);
        }
        let written = self.location.as_ref().filter(|at| !at.source.text.is_empty());
        let excerpt = written.map(|Location { source, span }| {
            let span = source.text.floor_char_boundary(span.start)..source.text.ceil_char_boundary(span.end);
            Snippet::source(&source.text).path(&source.name).annotation(AnnotationKind::Primary.span(span))
        });
        let help = (!self.help.is_empty()).then(|| Level::HELP.message(&self.help));
        let group =
            Group::with_title(Level::ERROR.primary_title(&self.message)).elements(excerpt).elements(help);
        Renderer::plain().render(&[group])
    }
}
