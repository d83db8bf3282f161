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
    /// The second passage, with whether it is from another note.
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
fn prefix_with_tokens(sentences: &[Range<usize>], target: usize) -> &[Range<usize>] {
    let short = sentences.partition_point(|sentence| sentence.end - sentences[0].start < target);
    &sentences[..sentences.len().min(short + 1)]
}

fn tokens(sentences: &[Range<usize>]) -> Range<usize> {
    sentences[0].start..sentences[sentences.len() - 1].end
}

/// How pairs are drawn.
#[derive(Clone, Copy)]
pub struct Pairing {
    /// The most tokens in a pair.
    pub room: usize,
    /// The share of the notes that aim at fewer.
    pub short_share: f64,
    /// Whether a sentence that has no other to follow it is cut in two. If not, its pair is always unrelated.
    pub split_lone_sentences: bool,
}

/// One pass over the notes.
pub fn pairs(notes: &[Sentences], pairing: Pairing, random: &mut Random) -> Vec<Passage> {
    let Pairing { room, short_share, split_lone_sentences } = pairing;
    let usable: Vec<usize> = (0..notes.len()).filter(|&note| !notes[note].is_empty()).collect();
    let mut passages = Vec::new();
    for (position, &note) in usable.iter().enumerate() {
        let target = if random.random_bool(short_share) { random.random_range(2..=room) } else { room };
        let rest_of_another_note = |random: &mut Random| {
            let other =
                &notes[usable[(position + random.random_range(1..usable.len().max(2))) % usable.len()]];
            &other[random.random_range(0..other.len())..]
        };
        let (mut sentences, mut next) = (notes[note].clone(), 0);
        while next < sentences.len() {
            let gathered = prefix_with_tokens(&sentences[next..], target);
            let (mut first, mut second, is_unrelated);
            if split_lone_sentences
                && let [lone] = gathered
                && lone.len() > 1
            {
                let cut = random.random_range(lone.start + 1..lone.end);
                (first, second) = (lone.start..cut, cut..lone.end);
                is_unrelated = random.random_bool(0.5);
                if is_unrelated && second.len() > 1 {
                    sentences[next].start = cut;
                } else {
                    next += 1;
                }
                if is_unrelated {
                    // Neither its length nor its starting within a sentence may give the answer away.
                    let other = &rest_of_another_note(random)[0];
                    second = other.end - second.len().min(other.len())..other.end;
                }
            } else {
                let (start, rest) = gathered.split_at(random.random_range(1..gathered.len().max(2)));
                is_unrelated = rest.is_empty() || random.random_bool(0.5);
                first = tokens(start);
                if is_unrelated {
                    second = tokens(prefix_with_tokens(
                        rest_of_another_note(random),
                        target.saturating_sub(first.len()),
                    ));
                    next += start.len();
                } else {
                    second = tokens(rest);
                    next += gathered.len();
                }
            }
            while first.len() + second.len() > room {
                let longer = if first.len() > second.len() { &mut first } else { &mut second };
                _ = if random.random_bool(0.5) { longer.next() } else { longer.next_back() };
            }
            passages.push(Passage { note, first, second: Some((second, is_unrelated)) });
        }
    }
    passages
}

/// Why these pairs cannot teach or test next-sentence prediction, if they cannot.
pub fn why_one_sided(passages: &[Passage]) -> Option<&'static str> {
    let occurs = |answer: bool| {
        passages
            .iter()
            .any(|passage| passage.second.as_ref().is_some_and(|(_, is_unrelated)| *is_unrelated == answer))
    };
    if passages.iter().all(|passage| passage.note == passages[0].note) {
        Some("an unrelated passage needs a second note to come from")
    } else if !occurs(false) {
        Some("every pair is unrelated, as no note has a second passage to follow its first")
    } else if !occurs(true) {
        Some("no pair is unrelated, as there are so few")
    } else {
        None
    }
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
    fn notes_of_one_sentence_give_both_answers_unless_they_stay_whole() {
        let notes: Vec<Sentences> =
            (0..600).map(|note| std::iter::once(25 * note..25 * (note + 1)).collect()).collect();
        let draw = |split_lone_sentences| {
            let pairing = Pairing { room: 40, short_share: 0.1, split_lone_sentences };
            pairs(&notes, pairing, &mut clinlab_runs::random(0, "pairs", 0))
        };
        let (passages, mut unrelated) = (draw(true), 0);
        for Passage { note, first, second } in &passages {
            let (second, is_unrelated) = second.as_ref().unwrap();
            assert!(!first.is_empty() && !second.is_empty());
            assert!(if *is_unrelated { second.start / 25 != *note } else { second.start == first.end });
            unrelated += usize::from(*is_unrelated);
        }
        assert!((45..55).contains(&(100 * unrelated / passages.len())), "{unrelated} of {}", passages.len());
        assert!(why_one_sided(&passages).is_none() && why_one_sided(&draw(false)).is_some());
    }

    #[test]
    fn about_half_of_the_pairs_are_unrelated_and_those_come_from_another_note() {
        let (notes, room) = (notes(), 40);
        let passages = pairs(
            &notes,
            Pairing { room, short_share: 0.1, split_lone_sentences: false },
            &mut clinlab_runs::random(0, "pairs", 0),
        );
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
