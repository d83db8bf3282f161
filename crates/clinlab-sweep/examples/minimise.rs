//! Lets another program try a sampler on a function of its own, as `tests/oracles/test_search.py` does.
//!
//! The arguments are a [`Sampler`] in JSON and a number of trials. Each trial's point is printed on a
//! line, and the value to be minimised is then read from one.

use std::{
    env,
    error::Error,
    io::{Write, stdin, stdout},
};

use clinlab_sweep::{Point, Sampler};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, sampler, trials] =
        <[String; 3]>::try_from(Vec::from_iter(env::args())).map_err(|_| "give a sampler and a count")?;
    let (sampler, trials): (Sampler, usize) = (serde_json::from_str(&sampler)?, trials.parse()?);
    let (mut points, mut values): (Vec<Point>, Vec<f64>) = (sampler.opening(trials), Vec::new());
    for trial in 0..trials {
        if trial == points.len() {
            let mut ranking = Vec::from_iter(0..sampler.awaits(trial));
            ranking.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
            points.push(sampler.next(&Vec::from_iter(&points), &ranking));
        }
        writeln!(stdout(), "{}", serde_json::to_string(&points[trial])?)?;
        values.push(stdin().lines().next().ok_or("no value was given")??.parse()?);
    }
    Ok(())
}
