//! Iterative stratification (Sechidis et al. 2011), over groups of examples instead of single ones.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{Example, ExampleSchema, TargetKind};

/// Examples that must stay together.
#[derive(Default)]
pub(super) struct Group {
    pub size: usize,
    /// Each label of the group's examples, with the number that have it.
    pub labels: Vec<(usize, usize)>,
}

/// The part of each group, so that each part gets about its share of the examples and of each label.
/// The groups should come in a random order. With `spare_rare`, a label too rare for the smallest part
/// is ignored: following it would send all such labels to the largest part, and flatter the scores.
pub(super) fn allocate(groups: &[&Group], shares: &[f64], spare_rare: bool) -> Vec<usize> {
    let labels =
        groups.iter().flat_map(|group| &group.labels).map(|&(label, _)| label + 1).max().unwrap_or(0);
    let (mut members, mut totals) = (vec![Vec::new(); labels], vec![0; labels]);
    for (index, group) in groups.iter().enumerate() {
        for &(label, count) in &group.labels {
            members[label].push(index);
            totals[label] += count;
        }
    }
    let portions = |total: usize| shares.iter().map(|share| share * total as f64).collect::<Vec<_>>();
    let mut wanted: Vec<_> = totals.iter().map(|&total| portions(total)).collect();
    let mut room = portions(groups.iter().map(|group| group.size).sum());
    let open = || (0..shares.len()).filter(|&part| shares[part] > 0.0);
    let least = open().map(|part| shares[part]).fold(1.0, f64::min);
    let is_followed = |&label: &usize| !spare_rare || totals[label] as f64 * least >= 1.0;
    let mut queue: BTreeSet<_> =
        (0..labels).filter(is_followed).map(|label| (totals[label], label)).collect();

    let mut parts = vec![None; groups.len()];
    let everyone = Vec::from_iter(0..groups.len());
    loop {
        let rarest = queue.pop_first().map(|(_, label)| label);
        for &index in rarest.map_or(&everyone, |label| &members[label]) {
            if parts[index].is_some() {
                continue;
            }
            let need = |part: usize| (rarest.map_or(0.0, |label| wanted[label][part]), room[part]);
            let part =
                open().reduce(|best, part| if need(part) > need(best) { part } else { best }).unwrap_or(0);
            (parts[index], room[part]) = (Some(part), room[part] - groups[index].size as f64);
            for &(label, count) in &groups[index].labels {
                wanted[label][part] -= count as f64;
                if queue.remove(&(totals[label], label)) {
                    queue.insert((totals[label] - count, label));
                }
                totals[label] -= count;
            }
        }
        if rarest.is_none() {
            return parts.into_iter().flatten().collect();
        }
    }
}

/// The strata of each example: the numbers of its labels, or the decile of its number.
pub(super) fn strata(examples: &[Example], schema: ExampleSchema) -> Vec<Vec<usize>> {
    if schema.target == TargetKind::Number {
        let mut sorted: Vec<f64> = examples.iter().filter_map(|example| example.number).collect();
        sorted.sort_by(f64::total_cmp);
        let decile = |number: f64| 10 * sorted.partition_point(|&other| other < number) / sorted.len();
        return examples.iter().map(|example| example.number.map(decile).into_iter().collect()).collect();
    }
    let names: BTreeSet<&str> = examples.iter().flat_map(|example| example.classes(schema)).collect();
    let numbers: HashMap<&str, usize> = names.into_iter().zip(0..).collect();
    examples.iter().map(|example| example.classes(schema).map(|label| numbers[label]).collect()).collect()
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn every_part_gets_its_share_of_the_examples_and_of_each_label() {
        const SHARES: [f64; 3] = [0.75, 0.1, 0.15];
        for seed in 0..5 {
            let rng = &mut clinlab_runs::random(seed, "groups", 0);
            let mut group = |_| {
                let size = rng.random_range(1..=3);
                let labels = (0..300).filter(|&label| rng.random_bool(0.5 / (label + 1) as f64));
                Group { size, labels: labels.map(|label| (label, size.min(1 + label % 2))).collect() }
            };
            let groups: Vec<_> = (0..2000).map(&mut group).collect();
            let parts = allocate(&Vec::from_iter(&groups), &SHARES, true);
            let error = |weight: &dyn Fn(&Group) -> usize| {
                let mut sums = [0.0; 3];
                for (group, &part) in groups.iter().zip(&parts) {
                    sums[part] += weight(group) as f64;
                }
                let total: f64 = sums.iter().sum();
                sums.iter().zip(SHARES).map(|(sum, share)| (sum / total - share).abs()).fold(0.0, f64::max)
            };
            assert!(error(&|group| group.size) < 0.01);
            let count =
                |group: &Group, label| group.labels.iter().find(|it| it.0 == label).map_or(0, |it| it.1);
            let mean = (0..20).map(|label| error(&|group| count(group, label))).sum::<f64>() / 20.0;
            // A plain random split is off by about 0.03.
            assert!(mean < 0.012, "{mean} at seed {seed}");
        }
    }
}
