//! Gives each stay its ICD codes.

use clinlab_data::{IcdCodeSet, numeric_code_error, version_in};
use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::Result;
use clinlab_table::{BadRows, Cell, Place};
use foldhash::HashMap;

use super::{
    stays::{Stays, id_in},
    study::Study,
    tables::Hospital,
};

/// CAML read procedures as integers, and then put a dot after two digits.
fn without_zeros(code: &str) -> String {
    let digits = code.replace('.', "");
    let mut digits = digits.trim_start_matches('0').to_owned();
    digits.insert(digits.floor_char_boundary(2), '.');
    digits
}

pub(super) fn assign(
    stays: &mut Stays,
    hospital: &Hospital,
    study: &Study,
    observer: &dyn Observer,
) -> Result<Vec<FlowStep>> {
    // Whether each label is a procedure, and where it was first seen.
    let mut kinds: HashMap<String, (bool, Place)> = HashMap::default();
    let mut flow = Vec::new();
    for (table, procedures) in [(&hospital.diagnoses, false), (&hospital.procedures, true)] {
        let Some(table) = table else { continue };
        let system = hospital.icd_version.map(|version| IcdCodeSet { version, procedures });
        let mut stage = FlowStep::of_rows(&table.file.path.name(), 0);
        let [mut malformed, mut truncated, mut misplaced, mut collisions] =
            [(); 4].map(|()| BadRows::default());
        hospital.open(if procedures { "procedures" } else { "diagnoses" }, &table.file)?.read_watched(
            table.columns(hospital),
            observer,
            |place, [code, id, patient, version]| {
                stage.count += 1;
                if matches!(code, Cell::Numbers(_)) {
                    return Err(numeric_code_error(&place));
                }
                let mut skip = |reason| {
                    stage.exclude(reason, 1);
                    Ok(())
                };
                let Some((code, id)) = code.value("code", &place)?.zip(id_in(&id, "stay", &place)?) else {
                    return skip("the code or the stay is blank");
                };
                match (version.value("version", &place)?, system) {
                    (Some(text), Some(system)) if version_in(text, &place)? != system.version => {
                        return skip("of the other version of ICD");
                    }
                    (Some(_), None) => {
                        return Err(place.error(
                            "the table may mix versions of ICD",
                            "set `data.icd_version` to 9 or 10",
                        ));
                    }
                    _ => {}
                }
                let stay = if hospital.admissions.is_some() {
                    stays.find(id, &place)
                } else {
                    Some(stays.add(id, &place))
                };
                let Some(stay) = stay else { return skip("its stay is not among the admissions") };
                if !stays.belongs(stay, &patient, &place)? {
                    misplaced.add(&place, Some(&stays.list[stay].place));
                    return skip("its stay is another patient's");
                }
                if system.is_some_and(|system| !system.has_form_of(code)) {
                    let is_number = code.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
                    if is_number { &mut truncated } else { &mut malformed }.add(&place, None);
                }
                let label = match system {
                    Some(IcdCodeSet { version: 9, procedures: true }) if study.strip_procedure_zeros => {
                        without_zeros(code)
                    }
                    Some(system) => system.dotted(code),
                    None => code.into(),
                };
                match kinds.get(&label) {
                    Some((kind, first)) if *kind != procedures => collisions.add(&place, Some(first)),
                    Some(_) => {}
                    None => _ = kinds.insert(label.clone(), (procedures, place)),
                }
                stays.list[stay].labels.push(label);
                Ok(())
            },
        )?;
        collisions.refuse(
            "a procedure code is spelt the same as a diagnosis code",
            "set `data.icd_version`, so that each code gets its dot, or predict only one kind of code with \
             `data.codes`",
        )?;
        truncated.refuse(
            "a number is not a code of this version of ICD, perhaps because a spreadsheet has dropped its \
             leading zeros,",
            "export the codes again as text, and see that `data.icd_version` is right",
        )?;
        malformed.warn("a code is malformed, and is kept as a label,", observer);
        misplaced.warn("a code is left out because its stay is another patient's", observer);
        flow.push(stage);
    }
    Ok(flow)
}

#[cfg(test)]
mod tests {
    #[test]
    fn camls_procedures_lose_their_zeros() {
        assert_eq!(
            ["0011", "0331", "3893", "00.40"].map(super::without_zeros),
            ["11.", "33.1", "38.93", "40."]
        );
    }
}
