//! The site file's further arguments for sbatch, read far enough to fit them with clinlab's own.

/// The short forms of the options that clinlab sets or reads. Each takes a value.
const SHORT: [(&str, &str); 11] = [
    ("-A", "account"),
    ("-a", "array"),
    ("-c", "cpus-per-task"),
    ("-G", "gpus"),
    ("-J", "job-name"),
    ("-M", "clusters"),
    ("-N", "nodes"),
    ("-n", "ntasks"),
    ("-o", "output"),
    ("-p", "partition"),
    ("-t", "time"),
];

/// The arguments as they were written.
pub struct SbatchOptions(pub Vec<String>);

/// One option, in any of the forms `--name=value`, `--name value`, `-Xvalue` and `-X value`.
struct ParsedOption<'a> {
    /// The option's long name, or nothing if it is a short option that clinlab has no interest in.
    name: &'a str,
    value: &'a str,
    words: &'a [String],
}

impl SbatchOptions {
    fn parse(&self) -> Vec<ParsedOption<'_>> {
        let (mut rest, mut all) = (&self.0[..], Vec::new());
        while let Some(word) = rest.first() {
            let (name, attached) = match word.strip_prefix("--") {
                Some(long) => long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value))),
                None => match SHORT.iter().find(|(short, _)| word.starts_with(short)) {
                    Some((short, name)) => {
                        (*name, Some(&word[short.len()..]).filter(|value| !value.is_empty()))
                    }
                    None => ("", None),
                },
            };
            let separate = rest.get(1).filter(|next| attached.is_none() && !next.starts_with('-'));
            let (words, after) = rest.split_at(1 + usize::from(separate.is_some()));
            let name = if name == "cluster" { "clusters" } else { name };
            all.push(ParsedOption {
                name,
                value: attached.or(separate.map(String::as_str)).unwrap_or_default(),
                words,
            });
            rest = after;
        }
        all
    }

    /// Every value of the option with this long name, in order. One that takes no value gives an empty one.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.parse().into_iter().filter(|option| option.name == name).map(|option| option.value).collect()
    }

    /// The value that sbatch would take, which is the last.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    pub fn remove(&mut self, name: &str) {
        let kept = self.parse().into_iter().filter(|option| option.name != name);
        self.0 = kept.flat_map(|option| option.words).cloned().collect();
    }

    /// The items of every `--gres`, such as `gpu:2` and `lscratch:50`. A later one replaces one of the same kind.
    pub fn generic_resources(&self) -> Vec<&str> {
        let mut items: Vec<&str> = Vec::new();
        for list in self.values("gres") {
            items.retain(|old| list.split(',').all(|new| kind_of(new) != kind_of(old)));
            items.extend(list.split(',').filter(|item| !["", "none"].contains(item)));
        }
        items
    }

    /// How the options ask for a GPU, if they do.
    pub fn gpu_request(&self) -> Option<&str> {
        let in_gres = self.generic_resources().into_iter().find(|item| kind_of(item) == "gpu");
        in_gres
            .or_else(|| ["gpus", "gpus-per-node", "gpus-per-task"].iter().find_map(|name| self.value(name)))
    }
}

fn kind_of(resource: &str) -> &str {
    resource.trim_start_matches("gres/").split(':').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_option_is_read_and_removed() {
        for form in [&["--clusters=west"][..], &["--cluster", "west"], &["-Mwest"], &["-M", "west"]] {
            let words = [&["--exclusive", "-C", "avx2"], form, &["--qos=low"]].concat();
            let mut options = SbatchOptions(words.into_iter().map(String::from).collect());
            assert_eq!(options.value("clusters"), Some("west"));
            options.remove("clusters");
            assert_eq!(options.0, ["--exclusive", "-C", "avx2", "--qos=low"]);
        }
    }
}
