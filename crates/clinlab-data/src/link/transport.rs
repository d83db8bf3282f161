//! The transport problem, solved exactly by successive shortest paths. It is meant for a few dozen characters.

/// Rounding may leave a cycle this cheap, which must not be gone round for ever.
const SLACK: f64 = 1e-12;

/// The least cost of moving `supplies` to `demands`, which have the same sum. `costs` has a row for each supply.
pub fn least_cost(mut supplies: Vec<u32>, mut demands: Vec<u32>, costs: &[f64]) -> f64 {
    let (rows, columns, mut flows) = (supplies.len(), demands.len(), vec![0u32; costs.len()]);
    while supplies.iter().any(|&left| left > 0) {
        // For each supply and each demand: the cheapest way there, and where that comes from.
        let mut to_row: Vec<_> =
            supplies.iter().map(|&left| (if left > 0 { 0.0 } else { f64::INFINITY }, None)).collect();
        let (mut to_column, mut has_changed) = (vec![(f64::INFINITY, 0); columns], true);
        while std::mem::take(&mut has_changed) {
            for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
                let cell = row * columns + column;
                if to_row[row].0 + costs[cell] < to_column[column].0 - SLACK {
                    (to_column[column], has_changed) = ((to_row[row].0 + costs[cell], row), true);
                }
                if flows[cell] > 0 && to_column[column].0 - costs[cell] < to_row[row].0 - SLACK {
                    (to_row[row], has_changed) = ((to_column[column].0 - costs[cell], Some(column)), true);
                }
            }
        }
        let open = (0..columns).filter(|&column| demands[column] > 0);
        let end =
            open.min_by(|&a, &b| to_column[a].0.total_cmp(&to_column[b].0)).expect("the sums are equal");
        let (mut start, mut added, mut undone) =
            (to_column[end].1, vec![to_column[end].1 * columns + end], Vec::new());
        while let Some(column) = to_row[start].1 {
            undone.push(start * columns + column);
            start = to_column[column].1;
            added.push(start * columns + column);
        }
        let mass = undone.iter().map(|&cell| flows[cell]).fold(supplies[start].min(demands[end]), u32::min);
        for cell in added {
            flows[cell] += mass;
        }
        for cell in undone {
            flows[cell] -= mass;
        }
        (supplies[start], demands[end]) = (supplies[start] - mass, demands[end] - mass);
    }
    flows.iter().zip(costs).map(|(&flow, cost)| f64::from(flow) * cost).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cheapest_move_is_undone_when_it_must_be() {
        assert_eq!(super::least_cost(vec![2, 1], vec![1, 2], &[1.0, 2.0, 2.0, 9.0]), 6.0);
        assert_eq!(super::least_cost(Vec::new(), Vec::new(), &[]), 0.0);
    }
}
