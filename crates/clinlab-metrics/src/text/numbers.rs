//! The numbers in a text.

/// Each number that is written in digits, without what does not change its value: `０1,200.50` gives `1200.5`.
pub fn numbers(text: &str) -> Vec<String> {
    let narrow = |letter| match letter {
        '０'..='９' | '．' => char::from((u32::from(letter) - 0xFEE0) as u8),
        _ => letter,
    };
    let (mut spelt, mut all) = (String::new(), Vec::new());
    for letter in text.chars().map(narrow) {
        // A point that follows no word, number or bracket begins a fraction, as in `P < .05`.
        let before = spelt.strip_suffix('.').filter(|_| letter.is_ascii_digit());
        if before.is_some_and(|before| {
            !before.ends_with(|it: char| it.is_ascii_alphanumeric() || ".)]".contains(it))
        }) {
            spelt.insert(spelt.len() - 1, '0');
        }
        spelt.push(letter);
    }
    let mut rest = spelt.as_str();
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
        let (first, mut fraction);
        (first, rest) = digits(&rest[start..]);
        let mut whole = first.to_owned();
        while let Some((group, after)) =
            rest.strip_prefix(',').map(digits).filter(|it| it.0.len() == 3 && first.len() <= 3)
        {
            (whole, rest) = (whole + group, after);
        }
        (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        fraction = fraction.trim_end_matches('0');
        let whole = &whole[whole.find(|digit| digit != '0').unwrap_or(whole.len() - 1)..];
        all.push(if fraction.is_empty() { whole.into() } else { format!("{whole}.{fraction}") });
    }
    all
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_one_value_agree() {
        let found = super::numbers("０1,200.50 on 1923-08-01, 3500.0m. 0.00 and 1,23 为９５．５％ 7.");
        assert_eq!(found, ["1200.5", "1923", "8", "1", "3500", "0", "1", "23", "95.5", "7"]);
        assert_eq!(super::numbers(".5 mg, P<.050, fig.2, 1.2.3"), ["0.5", "0.05", "2", "1.2", "3"]);
    }
}
