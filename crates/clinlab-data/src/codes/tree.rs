//! The hierarchy that codes spell out: 428.21 is under 428.2, 428 and the chapter 390-459.

use std::collections::BTreeMap;

use super::CodeSystem;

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
    pub fn of(labels: &[String], system: CodeSystem) -> Self {
        let (mut groups, mut nearest) = (BTreeMap::new(), Vec::new());
        for above in system.paths(labels) {
            for (index, group) in above.iter().enumerate() {
                groups.entry(group.clone()).or_insert_with(|| above.get(index + 1).cloned());
            }
            nearest.push(above.into_iter().next());
        }
        let numbers: BTreeMap<_, _> = groups.keys().zip(labels.len()..).collect();
        let number = |name: &Option<String>| name.as_ref().map(|name| numbers[name]);
        let leaves = labels
            .iter()
            .zip(&nearest)
            .map(|(label, above)| numbers.get(&system.canonical(label)).copied().or(number(above)));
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

    fn paths(labels: &str, system: CodeSystem) -> Vec<String> {
        let labels: Vec<_> = labels.split(' ').map(String::from).collect();
        let tree = CodeTree::of(&labels, system);
        let path = |label| tree.path(label).map(|node| &*tree.names[node]).collect::<Vec<_>>().join(" ");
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
        for system in [CodeSystem::Icd9, CodeSystem::Prefix] {
            assert_eq!(paths("428.21 428.2 486 38.93 V58.61 E849.7", system), expected);
        }
        assert_eq!(
            paths("42821 4282", CodeSystem::Icd9),
            ["42821 428.2 428 390-459", "4282 428.2 428 390-459"]
        );
    }

    #[test]
    fn a_label_that_is_no_code_of_the_system_stands_alone() {
        let expected = ["n18.9 N18 N00-N99", "D3A.0 D3A C00-D49", "02HV33Z 02H 02", "486", "Surgery", "发热"];
        assert_eq!(paths("n18.9 D3A.0 02HV33Z 486 Surgery 发热", CodeSystem::Icd10), expected);
    }

    #[test]
    fn the_prefix_system_keeps_the_tree_of_stored_models() {
        let expected = [
            "n18.9 n18 N00-N99",
            "V58.0 V58 V00-Y99",
            "D3A.0 D3A C00-D49",
            "02HV33Z 02H 02",
            "SYN03.1 SYN03",
            "Surgery Sur",
            "发热",
        ];
        assert_eq!(paths("n18.9 V58.0 D3A.0 02HV33Z SYN03.1 Surgery 发热", CodeSystem::Prefix), expected);
    }
}
