//! Runs of sentences that fill a sequence, alone or in pairs, as in the code of Devlin et al. 2019.

use std::ops::Range;

use clinlab_runs::Random;
use rand::Rng;

/// Where each sentence of a note lies among all tokens. They are consecutive, and none is empty.
pub type Sentences = Vec<Range<usize>>;

#[derive(Clone, Debug)]
pub struct Passage {
    pub note: usize,
    pub first: Range<usize>,
    /// With whether it is from elsewhere.
    pub second: Option<(Range<usize>, bool)>,
}

/// As many whole sentences as fit in `room` tokens at a time. No sentence is longer than that.
pub fn singles(notes: &[Sentences], room: usize) -> Vec<Passage> {
    let mut passages: Vec<Passage> = Vec::new();
    for (note, sentence) in
        notes.iter().enumerate().flat_map(|(note, all)| all.iter().map(move |one| (note, one)))
    {
        match passages.last_mut() {
            Some(last) if last.note == note && sentence.end - last.first.start <= room => {
                last.first.end = sentence.end
            }
            _ => passages.push(Passage { note, first: sentence.clone(), second: None }),
        }
    }
    passages
}

/// The fewest of the first `sentences` that have `target` tokens, or else all of them.
fn reaching(sentences: &[Range<usize>], target: usize) -> &[Range<usize>] {
    let short = sentences.partition_point(|sentence| sentence.end - sentences[0].start < target);
    &sentences[..sentences.len().min(short + 1)]
}

fn tokens(sentences: &[Range<usize>]) -> Range<usize> {
    sentences[0].start..sentences[sentences.len() - 1].end
}

/// One pass over the notes. A pair has at most `room` tokens, and a `short_share` of the notes aim at fewer.
pub fn pairs(notes: &[Sentences], room: usize, short_share: f64, random: &mut Random) -> Vec<Passage> {
    let (usable, mut passages) =
        (Vec::from_iter((0..notes.len()).filter(|&note| !notes[note].is_empty())), Vec::new());
    for (position, &note) in usable.iter().enumerate() {
        let target = if random.random_bool(short_share) { random.random_range(2..=room) } else { room };
        let mut left = &notes[note][..];
        while !left.is_empty() {
            let gathered = reaching(left, target);
            let (first, rest) = gathered.split_at(random.random_range(1..gathered.len().max(2)));
            let (is_unrelated, mut first_tokens) =
                (rest.is_empty() || random.random_bool(0.5), tokens(first));
            let mut second = if is_unrelated {
                let other =
                    &notes[usable[(position + random.random_range(1..usable.len().max(2))) % usable.len()]];
                tokens(reaching(
                    &other[random.random_range(0..other.len())..],
                    target.saturating_sub(first_tokens.len()),
                ))
            } else {
                tokens(rest)
            };
            left = &left[if is_unrelated { first.len() } else { gathered.len() }..];
            while first_tokens.len() + second.len() > room {
                let longer = if first_tokens.len() > second.len() { &mut first_tokens } else { &mut second };
                _ = if random.random_bool(0.5) { longer.next() } else { longer.next_back() };
            }
            passages.push(Passage { note, first: first_tokens, second: Some((second, is_unrelated)) });
        }
    }
    passages
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes() -> Vec<Sentences> {
        let (mut random, mut end) = (clinlab_runs::random(0, "notes", 0), 0);
        let mut sentence = |_| {
            let start = end;
            end += random.random_range(1..12);
            start..end
        };
        (0..200).map(|note| (0..note % 50).map(&mut sentence).collect()).collect()
    }

    #[test]
    fn singles_hold_every_token_once() {
        let (notes, room) = (notes(), 30);
        let passages = singles(&notes, room);
        assert!(passages.iter().flat_map(|one| one.first.clone()).eq(notes.concat().into_iter().flatten()));
        assert!(
            passages
                .iter()
                .all(|one| one.first.len() <= room && one.first.end <= tokens(&notes[one.note]).end)
        );
    }

    #[test]
    fn about_half_of_the_pairs_are_unrelated_and_those_come_from_another_note() {
        let (notes, room) = (notes(), 40);
        let passages = pairs(&notes, room, 0.1, &mut clinlab_runs::random(0, "pairs", 0));
        let mut unrelated = 0.0;
        for Passage { note, first, second } in passages.iter().cloned() {
            let ((second, is_unrelated), own) = (second.unwrap(), tokens(&notes[note]));
            assert!(!first.is_empty() && !second.is_empty() && first.len() + second.len() <= room);
            assert!(own.contains(&first.start) && own.contains(&second.start) != is_unrelated);
            assert!(is_unrelated || (first.end..first.end + 12).contains(&second.start));
            unrelated += f64::from(is_unrelated);
        }
        assert!(
            (0.5..0.62).contains(&(unrelated / passages.len() as f64)),
            "{unrelated} of {}",
            passages.len()
        );
    }
}
