//! Text that is safe to show in a terminal.

/// `text` on one line, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
