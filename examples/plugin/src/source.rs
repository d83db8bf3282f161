use clinlab::{
    Component, Corpus, Example, ExampleSchema, InputPath, Observer, Place, Result, Source,
    schemars::{self, JsonSchema},
    serde::Deserialize,
};

const HEADING: &str = "begin each note with a line such as `## n17 | p4 | mild`";

/// One text file of notes, each under a line of the form `## id | patient | label`.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde")]
pub struct Dictations {
    /// The file, in UTF-8.
    path: InputPath,
}

impl Component for Dictations {
    const NAME: &'static str = "dictations";
}

impl Source for Dictations {
    fn load(&self, _: ExampleSchema, _: &dyn Observer) -> Result<Corpus> {
        let file = Place::file(self.path.display());
        let text =
            std::fs::read_to_string(&*self.path).map_err(|cause| file.error(cause, "save it as UTF-8"))?;
        let mut examples: Vec<Example> = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{FEFF}').lines()) {
            // An error gives the place and never the line, which may hold a note.
            let place = file.at(number, number);
            if let Some(heading) = line.strip_prefix("## ") {
                let [id, patient, label] = heading.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
                    return Err(place.error("the heading does not have three parts", HEADING));
                };
                let mut example = Example::new(id.into(), String::new(), vec![label.into()], place);
                example.patient = Some(patient.into());
                examples.push(example);
            } else if let Some(example) = examples.last_mut() {
                example.text += line;
                example.text.push('\n');
            } else if !line.trim().is_empty() {
                return Err(place.error("there is text before the first heading", HEADING));
            }
        }
        Ok(Corpus::undivided(examples))
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        [ExampleSchema::BINARY, ExampleSchema::CLASS].contains(&schema)
    }
}
