//! Runs of sentences that fill a sequence, alone or in pairs, as in the code of Devlin et al. 2019.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use clinlab_mapped::{ArrayWriter, MappedVec};
use clinlab_runs::Random;
use clinlab_spec::Result;
use rand::Rng;
use serde::Serialize;

/// Where the sentences of some notes lie among all their tokens. They are consecutive, and none is empty.
pub struct Sentences {
    /// The first token of each sentence, and then the end of the last.
    bounds: MappedVec<usize>,
    /// The number of each note that has a sentence, with its sentences.
    notes: Vec<(usize, Range<usize>)>,
}

impl Sentences {
    /// Takes the lengths of each note's sentences, and cuts any of over `room` tokens.
    pub fn new<'a>(lengths: impl Iterator<Item = &'a [u32]>, room: usize) -> Result<Self> {
        let (mut bounds, mut notes, mut ends) = (ArrayWriter::default(), Vec::new(), Vec::new());
        let (mut tokens, mut sentences) = (0usize, 0);
        bounds.push(tokens)?;
        for (note, lengths) in lengths.enumerate() {
            ends.clear();
            for &length in lengths {
                let end = tokens + length as usize;
                while tokens < end {
                    tokens = end.min(tokens + room);
                    ends.push(tokens);
                }
            }
            notes.extend((!ends.is_empty()).then(|| (note, sentences..sentences + ends.len())));
            sentences += ends.len();
            bounds.extend(&ends)?;
        }
        Ok(Self { bounds: bounds.finish()?.cast(), notes })
    }

    /// The bounds of the sentences of one of `self.notes`.
    fn bounds_of(&self, position: usize) -> &[usize] {
        let sentences = &self.notes[position].1;
        &self.bounds[sentences.start..=sentences.end]
    }
}

/// The tokens of one sequence: a passage, or a pair of them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Passage {
    starts: [usize; 2],
    /// The second is 0 unless it is a pair.
    lengths: [u32; 2],
    note: u32,
    /// 1 if the second passage is from another note.
    is_unrelated: u32,
}

impl Passage {
    fn new(note: usize, first: Range<usize>, second: Option<(Range<usize>, bool)>) -> Self {
        let (second, is_unrelated) = second.unwrap_or_default();
        let lengths = [first.len() as u32, second.len() as u32];
        Self {
            starts: [first.start, second.start],
            lengths,
            note: note as u32,
            is_unrelated: is_unrelated.into(),
        }
    }

    pub fn note(&self) -> usize {
        self.note as usize
    }

    /// The tokens of the one or two passages.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let both =
            self.starts.into_iter().zip(self.lengths).map(|(start, length)| start..start + length as usize);
        both.filter(|part| !part.is_empty())
    }

    /// For a pair, whether its second passage is from another note.
    pub fn is_unrelated(&self) -> Option<bool> {
        (self.lengths[1] > 0).then_some(self.is_unrelated == 1)
    }
}

/// As many whole sentences as fit in `room` tokens at a time. No sentence is longer than that.
pub fn singles(sentences: &Sentences, room: usize) -> impl Iterator<Item = Passage> {
    sentences.notes.iter().enumerate().flat_map(move |(position, &(note, _))| {
        let mut rest = sentences.bounds_of(position);
        std::iter::from_fn(move || {
            let (start, last) = (rest[0], rest.partition_point(|end| end - rest[0] <= room) - 1);
            rest = &rest[last..];
            (last > 0).then(|| Passage::new(note, start..rest[0], None))
        })
    })
}

/// The bounds of the fewest of the first sentences that have `target` tokens, or else of all of them.
fn prefix_with_tokens(bounds: &[usize], target: usize) -> &[usize] {
    let short = bounds[1..].partition_point(|end| end - bounds[0] < target);
    &bounds[..bounds.len().min(short + 2)]
}

fn tokens(bounds: &[usize]) -> Range<usize> {
    bounds[0]..bounds[bounds.len() - 1]
}

/// How pairs are drawn.
#[derive(Clone, Copy, Serialize)]
pub struct Pairing {
    /// The most tokens in a pair.
    pub room: usize,
    /// The share of the notes that aim at fewer.
    pub short_share: f64,
    /// Whether a sentence that has no other to follow it is cut in two. If not, its pair is always unrelated.
    pub split_lone_sentences: bool,
}

/// One pass over the notes.
pub fn pairs(sentences: &Sentences, pairing: Pairing, mut random: Random) -> impl Iterator<Item = Passage> {
    (0..sentences.notes.len())
        .flat_map(move |position| pairs_of_note(sentences, position, pairing, &mut random))
}

fn pairs_of_note(
    sentences: &Sentences,
    position: usize,
    pairing: Pairing,
    random: &mut Random,
) -> Vec<Passage> {
    let (Pairing { room, short_share, split_lone_sentences }, notes) = (pairing, sentences.notes.len());
    let target = if random.random_bool(short_share) { random.random_range(2..=room) } else { room };
    let rest_of_another_note = |random: &mut Random| {
        let other = sentences.bounds_of((position + random.random_range(1..notes.max(2))) % notes);
        &other[random.random_range(0..other.len() - 1)..]
    };
    let (mut bounds, mut next, mut passages) = (sentences.bounds_of(position).to_vec(), 0, Vec::new());
    while next + 1 < bounds.len() {
        let gathered = prefix_with_tokens(&bounds[next..], target);
        let (mut first, mut second, is_unrelated);
        if split_lone_sentences
            && let &[start, end] = gathered
            && end - start > 1
        {
            let cut = random.random_range(start + 1..end);
            (first, second) = (start..cut, cut..end);
            is_unrelated = random.random_bool(0.5);
            if is_unrelated && second.len() > 1 {
                bounds[next] = cut;
            } else {
                next += 1;
            }
            if is_unrelated {
                // Neither its length nor its starting within a sentence may give the answer away.
                let other = tokens(&rest_of_another_note(random)[..2]);
                second = other.end - second.len().min(other.len())..other.end;
            }
        } else {
            let count = gathered.len() - 1;
            let in_first = random.random_range(1..count.max(2));
            is_unrelated = in_first == count || random.random_bool(0.5);
            first = tokens(&gathered[..=in_first]);
            if is_unrelated {
                second = tokens(prefix_with_tokens(
                    rest_of_another_note(random),
                    target.saturating_sub(first.len()),
                ));
                next += in_first;
            } else {
                second = tokens(&gathered[in_first..]);
                next += count;
            }
        }
        while first.len() + second.len() > room {
            let longer = if first.len() > second.len() { &mut first } else { &mut second };
            _ = if random.random_bool(0.5) { longer.next() } else { longer.next_back() };
        }
        passages.push(Passage::new(sentences.notes[position].0, first, Some((second, is_unrelated))));
    }
    passages
}

/// Why these pairs cannot teach or test next-sentence prediction, if they cannot.
pub fn why_one_sided(passages: &[Passage]) -> Option<&'static str> {
    let occurs = |answer: bool| passages.iter().any(|passage| passage.is_unrelated() == Some(answer));
    if passages.iter().all(|passage| passage.note == passages[0].note) {
        Some("an unrelated passage needs a second note to come from")
    } else if !occurs(false) {
        Some("every pair is unrelated, as no note has a second passage to follow its first")
    } else if !occurs(true) {
        Some("no pair is unrelated, as there are too few pairs")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes with up to 49 sentences, with the tokens of each note.
    fn notes(room: usize) -> (Sentences, Vec<Range<usize>>) {
        let mut random = clinlab_runs::random(0, "notes", 0);
        let lengths: Vec<Vec<u32>> =
            (0..200).map(|note| (0..note % 50).map(|_| random.random_range(0..12)).collect()).collect();
        let mut end = 0;
        let tokens = |lengths: &Vec<u32>| {
            let start = end;
            end += lengths.iter().sum::<u32>() as usize;
            start..end
        };
        (
            Sentences::new(lengths.iter().map(Vec::as_slice), room).unwrap(),
            lengths.iter().map(tokens).collect(),
        )
    }

    fn both_parts(passage: &Passage) -> [Range<usize>; 2] {
        Vec::from_iter(passage.parts()).try_into().unwrap()
    }

    #[test]
    fn singles_hold_every_token_once() {
        for room in [8, 30] {
            let (sentences, notes) = notes(room);
            let passages = Vec::from_iter(singles(&sentences, room));
            assert!(passages.iter().flat_map(Passage::parts).flatten().eq(notes.iter().cloned().flatten()));
            assert!(
                passages.iter().all(|one| one
                    .parts()
                    .all(|part| part.len() <= room && part.end <= notes[one.note()].end))
            );
        }
    }

    #[test]
    fn notes_of_one_sentence_give_both_answers_unless_they_stay_whole() {
        let sentences = Sentences::new([&[25][..]; 600].into_iter(), 40).unwrap();
        let draw = |split_lone_sentences| {
            let pairing = Pairing { room: 40, short_share: 0.1, split_lone_sentences };
            Vec::from_iter(pairs(&sentences, pairing, clinlab_runs::random(0, "pairs", 0)))
        };
        let (passages, mut unrelated) = (draw(true), 0);
        for passage in &passages {
            let ([first, second], is_unrelated) = (both_parts(passage), passage.is_unrelated().unwrap());
            assert!(if is_unrelated {
                second.start / 25 != passage.note()
            } else {
                second.start == first.end
            });
            unrelated += usize::from(is_unrelated);
        }
        assert!((45..55).contains(&(100 * unrelated / passages.len())), "{unrelated} of {}", passages.len());
        assert!(why_one_sided(&passages).is_none() && why_one_sided(&draw(false)).is_some());
    }

    #[test]
    fn about_half_of_the_pairs_are_unrelated_and_those_come_from_another_note() {
        let (room, (sentences, notes)) = (40, notes(40));
        let pairing = Pairing { room, short_share: 0.1, split_lone_sentences: false };
        let passages = Vec::from_iter(pairs(&sentences, pairing, clinlab_runs::random(0, "pairs", 0)));
        let mut unrelated = 0.0;
        for passage in &passages {
            let ([first, second], is_unrelated) = (both_parts(passage), passage.is_unrelated().unwrap());
            let own = &notes[passage.note()];
            assert!(first.len() + second.len() <= room);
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
