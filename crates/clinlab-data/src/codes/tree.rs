//! The hierarchy that codes spell out: 428.21 is under 428.2, 428 and the chapter 390-459.

use std::collections::BTreeMap;

use super::parent_code;

/// Each chapter's first and last category.
const ICD9: &str = "001-139 140-239 240-279 280-289 290-319 320-389 390-459 460-519 520-579 580-629 630-679 680-709 \
    710-739 740-759 760-779 780-799 800-999 V01-V91 E000-E999 \
    00-00 01-05 06-07 08-16 17-17 18-20 21-29 30-34 35-39 40-41 42-54 55-59 60-64 65-71 72-75 76-84 85-86 87-99";
const ICD10: &str = "A00-B99 C00-D49 D50-D89 E00-E89 F01-F99 G00-G99 H00-H59 H60-H95 I00-I99 J00-J99 K00-K95 L00-L99 \
    M00-M99 N00-N99 O00-O9A P00-P96 Q00-Q99 R00-R99 S00-T88 U00-U85 V00-Y99 Z00-Z99";

/// The chapters of one set of labels.
#[derive(Clone, Copy)]
pub struct Chapters {
    ranges: &'static str,
}

impl Chapters {
    /// They are ICD-9's if any of `labels` could be only of that version, and otherwise ICD-10's.
    pub fn of(labels: &[String]) -> Self {
        let is_icd9 = |label: &String| {
            (label.len() <= 3 || label.contains('.'))
                && parent_code(label).bytes().all(|byte| byte.is_ascii_digit())
        };
        Self { ranges: if labels.iter().any(is_icd9) { ICD9 } else { ICD10 } }
    }

    /// The chapter of `code`, such as `390-459`. That of an ICD-10 procedure is its first two characters.
    pub fn find(self, code: &str) -> Option<String> {
        let (code, is_plain) = (code.to_uppercase(), code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (category, has_digit) =
            (parent_code(&code), code.bytes().take(3).any(|byte| byte.is_ascii_digit()));
        let starts_with_digit = code.starts_with(|first: char| first.is_ascii_digit());
        if self.ranges == ICD10
            && is_plain
            && has_digit
            && (code.len() == 7 || code.len() > 3 && starts_with_digit)
        {
            return Some(code[..2].into());
        }
        let holds = |range: &&str| {
            range.split_once('-').is_some_and(|(first, last)| {
                // A letter in third place, as in C4A, sorts after the digits.
                let stem = category.trim_end_matches(|last: char| last.is_ascii_alphabetic());
                first.len() == category.len()
                    && stem.len() + 1 >= first.len()
                    && first <= category
                    && stem <= last
            })
        };
        self.ranges.split(' ').find(holds).map(String::from)
    }

    /// All that is above `code`, from the nearest.
    fn above(self, code: &str) -> Vec<String> {
        let shortest = parent_code(code).len();
        let is_code =
            |prefix: &&str| prefix.len() == shortest || (prefix.contains('.') && !prefix.ends_with('.'));
        super::prefixes(code).filter(is_code).map(String::from).chain(self.find(code)).collect()
    }
}

/// A forest whose leaves are the labels. A label that has others below it is a leaf beside them, under a group of
/// its own name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CodeTree {
    /// The labels in their order, and then the groups above them.
    pub names: Vec<String>,
    /// The parent of each. A chapter has none.
    pub parents: Vec<Option<usize>>,
}

impl CodeTree {
    /// The labels with nothing above them.
    pub fn flat(labels: &[String]) -> Self {
        Self { names: labels.into(), parents: vec![None; labels.len()] }
    }

    /// The labels under their shorter codes and their chapters.
    pub fn of(labels: &[String]) -> Self {
        let (chapters, mut groups, mut nearest) = (Chapters::of(labels), BTreeMap::new(), Vec::new());
        for above in labels.iter().map(|label| chapters.above(label)) {
            for (index, group) in above.iter().enumerate() {
                groups.entry(group.clone()).or_insert_with(|| above.get(index + 1).cloned());
            }
            nearest.push(above.into_iter().next());
        }
        let numbers = BTreeMap::from_iter(groups.keys().zip(labels.len()..));
        let number = |name: &Option<String>| name.as_ref().map(|name| numbers[name]);
        let leaves =
            labels.iter().zip(&nearest).map(|(label, above)| numbers.get(label).copied().or(number(above)));
        let parents = leaves.chain(groups.values().map(number)).collect();
        Self { names: labels.iter().chain(groups.keys()).cloned().collect(), parents }
    }

    /// A node and all above it.
    pub fn path(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(node), |&node| self.parents[node])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(labels: &str) -> Vec<String> {
        let labels = Vec::from_iter(labels.split(' ').map(String::from));
        let tree = CodeTree::of(&labels);
        let path = |label| Vec::from_iter(tree.path(label).map(|node| &*tree.names[node])).join(" ");
        (0..labels.len()).map(path).collect()
    }

    #[test]
    fn icd9_codes_climb_to_their_chapters() {
        let expected = [
            "428.21 428.2 428 390-459",
            "428.2 428.2 428 390-459",
            "486 460-519",
            "38.93 38.9 38 35-39",
            "V58.61 V58.6 V58 V01-V91",
            "E849.7 E849 E000-E999",
        ];
        assert_eq!(paths("428.21 428.2 486 38.93 V58.61 E849.7"), expected);
    }

    #[test]
    fn icd10_codes_do_too_and_other_labels_have_no_chapter() {
        let expected = [
            "n18.9 n18 N00-N99",
            "V58.0 V58 V00-Y99",
            "D3A.0 D3A C00-D49",
            "02HV33Z 02H 02",
            "SYN03.1 SYN03",
            "Surgery Sur",
            "发热",
        ];
        assert_eq!(paths("n18.9 V58.0 D3A.0 02HV33Z SYN03.1 Surgery 发热"), expected);
    }
}
