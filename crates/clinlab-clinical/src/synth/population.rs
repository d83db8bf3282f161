//! Invented patients and their stays.

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use clinlab_data::IcdCodeSet;
use clinlab_runs::{Random, random};
use rand::{Rng, distr::weighted::WeightedIndex};

use super::Simulation;

/// The codes of CAML's and LAAT's lists of the 50 commonest, so that those cards find their labels.
const COMMON: &str = "401.9 38.93 428.0 427.31 414.01 96.04 96.6 584.9 250.00 96.71 272.4 518.81 99.04 39.61 599.0 \
    530.81 96.72 272.0 285.9 88.56 244.9 486 38.91 285.1 36.15 276.2 496 99.15 995.92 V58.61 507.0 038.9 88.72 585.9 \
    403.90 311 305.1 37.22 412 33.24 39.95 287.5 410.71 276.1 V45.81 424.0 45.13 V15.82 511.9 37.23 93.90";

/// A code, by its rank in frequency.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Code(pub usize);

impl Code {
    pub fn all(options: &Simulation) -> impl Iterator<Item = Self> {
        (0..COMMON.split(' ').count() + options.rare_codes).map(Self)
    }

    /// The code as MIMIC writes it, without its dot, and whether it is a procedure. The rare ones are invented.
    pub fn written(self, version: u8) -> (String, bool) {
        let (common, rank) = (COMMON.split(' ').nth(self.0), self.0);
        let procedure = common.map_or(rank.is_multiple_of(4), |code| code.find('.') == Some(2));
        let (group, member) = (rank / 8, rank % 8);
        let letter = char::from(b'A' + (group % 20) as u8);
        let code = match (version, common, procedure) {
            (9, Some(code), _) => code.replace('.', ""),
            (9, None, true) => format!("{:04}", rank / 4 - 12),
            (9, None, false) if group % 10 == 0 => format!("E{}{member}", 800 + group / 10),
            (9, None, false) => format!("{:03}{}{member}", group % 1000, 8 - group / 1000),
            (_, _, true) => format!("0{rank:04X}ZZ"),
            (_, _, false) => format!("{letter}{:02}{member}", group / 20),
        };
        (code, procedure)
    }

    pub fn dotted(self) -> (String, bool) {
        let (code, procedures) = self.written(9);
        (IcdCodeSet { version: 9, procedures }.dotted(&code), procedures)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AdmissionKind {
    Emergency,
    Elective,
    Newborn,
}

pub(super) struct SyntheticStay {
    pub number: usize,
    pub patient: usize,
    pub admitted: NaiveDateTime,
    pub discharged: NaiveDateTime,
    pub kind: AdmissionKind,
    pub dies: bool,
    pub returns_soon: bool,
    pub codes: Vec<Code>,
}

impl SyntheticStay {
    /// Which of a published split's three lists it is in, by patient.
    pub fn part(&self) -> usize {
        [0, 1, 0, 0, 2, 0, 0][self.patient % 7]
    }
}

fn days(rng: &mut Random, from: i64, to: i64) -> TimeDelta {
    TimeDelta::minutes(rng.random_range(from * 1440..to * 1440))
}

pub(super) fn stays(options: &Simulation) -> impl Iterator<Item = SyntheticStay> {
    let frequency =
        WeightedIndex::new(Code::all(options).map(|code| 1.0 / (code.0 + 5) as f64)).expect("weights");
    let epoch = NaiveDate::from_ymd_opt(2100, 1, 1).expect("a date").into();
    let (mut patient, mut next) = (0, None::<(NaiveDateTime, AdmissionKind)>);
    (0..options.stays).map(move |number| {
        let rng = &mut random(options.seed, "stay", number as u64);
        let (admitted, kind) = next.take().unwrap_or_else(|| {
            patient += 1;
            let kind =
                [AdmissionKind::Newborn, AdmissionKind::Elective].get(rng.random_range(0..12)).copied();
            let epoch: NaiveDateTime = epoch;
            (epoch + days(rng, 0, 30_000), kind.unwrap_or(AdmissionKind::Emergency))
        });
        let longest = if rng.random_bool(0.4) { 20 } else { 7 };
        let discharged = admitted + days(rng, 1, longest);
        let dies = rng.random_bool(0.12);
        let may_return = !dies && kind != AdmissionKind::Newborn && number + 1 < options.stays;
        let returns_soon = may_return && rng.random_bool(0.2);
        if returns_soon {
            next = Some((discharged + days(rng, 1, 29), AdmissionKind::Emergency));
        } else if may_return && rng.random_bool(0.15) {
            let kind = if rng.random_bool(0.3) { AdmissionKind::Elective } else { AdmissionKind::Emergency };
            next = Some((discharged + days(rng, 31, 400), kind));
        }
        let mut codes = Vec::new();
        for code in (0..rng.random_range(2..=12)).map(|_| Code(rng.sample(&frequency))) {
            codes.extend((!codes.contains(&code)).then_some(code));
        }
        SyntheticStay { number, patient, admitted, discharged, kind, dies, returns_soon, codes }
    })
}
