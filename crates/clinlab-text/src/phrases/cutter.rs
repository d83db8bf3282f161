//! Cuts a text into tokens, and joins them again.
//!
//! A punctuation mark's token holds the spaces beside it, as `", "` does. A word's holds none, so that it is the
//! same wherever it stands, and can be copied anywhere.

use std::{collections::BTreeSet, ops::Range};

use jieba_rs::Jieba;
use serde::Serialize;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::Cut;

/// Unicode's paragraph separator. What stands on either side is cut as it would be alone.
pub const APART: &str = "\u{2029}";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    Text,
    /// As `Text`, without the spaces beside punctuation.
    Wordpunct,
    Characters,
    Jieba,
}

pub struct Cutter {
    grain: Granularity,
    lowercase: bool,
    jieba: Option<Jieba>,
    /// The user's words, which stay whole even if they hold punctuation.
    kept: BTreeSet<String>,
}

/// Of a script that is written without spaces: Chinese, or Japanese kana.
pub fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{3FFFF}')
        && letter.is_alphabetic()
}

fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() || is_combining_mark(letter)
}

fn is_mark(token: &str) -> bool {
    !token.trim().starts_with(is_letter)
}

/// Whether `rest`, which follows a digit, goes on with the same number.
fn continues_number(rest: &str) -> bool {
    let digits =
        |text: &str| text.chars().take_while(|letter| letter.is_numeric() && !is_unspaced(*letter)).count();
    digits(rest) > 0
        || rest.strip_prefix(['.', '．']).is_some_and(|it| digits(it) > 0)
        || rest.strip_prefix(',').is_some_and(|it| digits(it) == 3)
}

impl Cutter {
    pub fn new(grain: Granularity, lowercase: bool, dictionary: &[(String, Option<usize>)]) -> Self {
        let mut cutter = Self { grain, lowercase, jieba: None, kept: BTreeSet::new() };
        cutter.kept = dictionary.iter().map(|(word, _)| cutter.normalize(word)).collect();
        if grain == Granularity::Jieba {
            let mut jieba = Jieba::new();
            for (word, frequency) in dictionary.iter() {
                _ = jieba.add_word(&cutter.normalize(word), *frequency, None);
            }
            cutter.jieba = Some(jieba);
        }
        cutter
    }

    fn normalize(&self, text: &str) -> String {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if self.lowercase { text.to_lowercase() } else { text }.nfc().collect()
    }

    /// The bytes of each token, and of each space.
    fn pieces(&self, text: &str) -> Vec<Range<usize>> {
        let words = self.jieba.as_ref().map(|jieba| jieba.cut(text, true));
        let cuts =
            words.as_ref().map(|words| words.iter().map(|word| word.byte_start).collect::<BTreeSet<_>>());
        let kept = words.iter().flatten().filter(|word| self.kept.contains(word.word));
        let inside: BTreeSet<_> =
            kept.flat_map(|word| word.byte_start + 1..word.byte_start + word.word.len()).collect();
        let (mut pieces, mut last, mut is_in_number) = (Vec::<Range<usize>>::new(), ' ', false);
        for (at, letter) in text.char_indices() {
            let is_number = is_in_number || (last.is_numeric() && continues_number(&text[at..]));
            let is_word = is_letter(last)
                && is_letter(letter)
                && match is_unspaced(last) || is_unspaced(letter) {
                    true => cuts.as_ref().is_some_and(|cuts| !cuts.contains(&at)),
                    false => self.grain != Granularity::Characters || is_combining_mark(letter),
                };
            match pieces.last_mut().filter(|_| is_number || is_word || inside.contains(&at)) {
                Some(piece) => piece.end = at + letter.len_utf8(),
                None => pieces.push(at..at + letter.len_utf8()),
            }
            let begins_fraction = letter == '.'
                && !last.is_ascii_alphanumeric()
                && !".)]".contains(last)
                && continues_number(&text[at..]);
            (last, is_in_number) = (letter, (is_number && !letter.is_numeric()) || begins_fraction);
        }
        pieces
    }

    fn cut_part(&self, text: &str) -> Vec<String> {
        let text = self.normalize(text);
        let pieces = self.pieces(&text).into_iter();
        if self.grain == Granularity::Characters {
            return pieces.map(|piece| text[piece].into()).collect();
        }
        if self.grain == Granularity::Wordpunct {
            return pieces
                .map(|piece| &text[piece])
                .filter(|token| *token != " ")
                .map(String::from)
                .collect();
        }
        // In a spaced script, a text or a name has a space at each end.
        let has_edges = !text.contains(is_unspaced);
        let space = |beside: Option<char>| if beside.map_or(has_edges, |it| it == ' ') { " " } else { "" };
        let token = |piece: Range<usize>| match &text[piece.clone()] {
            " " => None,
            mark if is_mark(mark) => Some(
                [space(text[..piece.start].chars().last()), mark, space(text[piece.end..].chars().next())]
                    .concat(),
            ),
            word => Some(word.into()),
        };
        pieces.filter_map(token).collect()
    }
}

impl Cut for Cutter {
    fn identity(&self) -> serde_json::Value {
        serde_json::json!([self.grain, self.lowercase])
    }

    fn cut(&self, text: &str) -> Vec<String> {
        text.split(APART).flat_map(|part| self.cut_part(part)).collect()
    }

    fn join(&self, tokens: &[&str]) -> String {
        if self.grain == Granularity::Characters {
            return tokens.concat().trim().into();
        }
        if self.grain == Granularity::Wordpunct {
            return tokens.join(" ");
        }
        let mut text = String::from(tokens.first().map_or("", |token| token.trim()));
        for &[before, token] in tokens.array_windows() {
            let is_apart = match (is_mark(before), is_mark(token)) {
                (_, true) => token.starts_with(' '),
                (true, false) => before.ends_with(' '),
                (false, false) => !before.ends_with(is_unspaced) && !token.starts_with(is_unspaced),
            };
            text.extend([if is_apart { " " } else { "" }, token.trim()]);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_rebuilt_from_its_tokens() {
        let dictionary = ["抗莫尔素D", "5-羟色胺"].map(|word| (word.to_owned(), None));
        for (grain, text, expected) in [
            (
                Granularity::Text,
                "Dr. Suárez's (1,200.5mg) X-ray - 3,14.",
                "Dr/. /Suárez/'/s/ (/1,200.5mg/) /X/-/ray/ - /3/,/14/. ",
            ),
            (Granularity::Text, "高血压CT为95.5%。", "高/血/压/CT/为/95.5/%/。"),
            (Granularity::Text, "give .5 mg.", "give/ .5 /mg/. "),
            (Granularity::Jieba, "测定5-羟色胺", "测定/5-羟色胺"),
            (Granularity::Characters, "高CT 95.5%", "高/C/T/ /95.5/%"),
            (
                Granularity::Jieba,
                "抗莫尔素D治疗高血压，有效率95.5%",
                "抗莫尔素D/治疗/高血压/，/有效率/95.5/%",
            ),
        ] {
            let cutter = Cutter::new(grain, false, &dictionary);
            let tokens = cutter.cut(text);
            assert_eq!(tokens.join("/"), expected);
            assert_eq!(cutter.join(&tokens.iter().map(String::as_str).collect::<Vec<_>>()), text);
        }
    }
}
