//! Takes a chat message apart, in each service's own forms and as phones type them.

/// No command is longer, and most talk is.
const MAX_BYTES: usize = 300;
const SYNONYMS: &[(&[&str], &str)] =
    &[(&["try", "again"], "restart"), (&["what", "happened"], "logs"), (&["log"], "logs")];
/// The commands that may be put as a question, since they change nothing. "Restart?" is no order.
const QUESTIONS: &[&str] = &["status", "logs", "incidents", "usage", "help"];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct ParsedMessage {
    /// The bot that it mentions, in lower case.
    pub addressee: Option<String>,
    /// It starts with `/`, `!` or `prober`, so it is surely meant as a command.
    pub marked: bool,
    pub verb: String,
    /// In lower case, and without the dashes of an option.
    pub words: Vec<String>,
}

impl ParsedMessage {
    pub(super) fn parse(text: &str) -> Option<ParsedMessage> {
        let text = Some(text.trim()).filter(|it| it.len() <= MAX_BYTES && !it.contains('\n'))?;
        let text = text.to_lowercase().replace('`', "");
        let is_question = text.contains('?');
        let (mut addressee, text) = split_mention(text.trim_end_matches(['.', '!', '?']));
        let text = text.trim_start_matches([':', ',', ' ']);
        let bare = ["/", "!", "prober "].iter().find_map(|mark| text.strip_prefix(mark));
        let mut words: Vec<_> = bare.unwrap_or(text).split_whitespace().collect();
        if let Some((verb, bot)) = words.first()?.split_once('@') {
            (words[0], addressee) = (verb, Some(bot));
        }
        if let Some((said, verb)) = SYNONYMS.iter().find(|(said, _)| words.starts_with(said)) {
            words.splice(..said.len(), [*verb]);
        }
        // Telegram sends this when a chat with a bot is opened.
        let verb = if text.starts_with('/') && words == ["start"] { "help" } else { words[0] };
        if is_question && !QUESTIONS.contains(&verb) {
            return None;
        }
        let rest = words[1..].iter().filter(|word| !matches!(**word, "--target" | "—target"));
        Some(ParsedMessage {
            addressee: addressee.map(Into::into),
            marked: bare.is_some(),
            verb: verb.into(),
            // A phone turns two hyphens into a dash.
            words: rest
                .map(|word| word.strip_prefix("--").unwrap_or(word).replace('—', ""))
                .collect(),
        })
    }
}

/// `<@id>` on Discord and Slack, `@name` on Telegram.
fn split_mention(text: &str) -> (Option<&str>, &str) {
    let bracketed = text.strip_prefix("<@").and_then(|rest| rest.split_once('>'));
    match bracketed.or_else(|| text.strip_prefix('@')?.split_once(' ')) {
        Some((name, rest)) => (name.trim_matches(['!', ':', ',']).split('|').next(), rest),
        None => (None, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_services_form_comes_to_the_same_words() {
        for (text, addressee, words) in [
            ("  Restart ", None, "restart"),
            ("RESTART Work force.", None, "restart work force"),
            ("/restart@My_Bot work", Some("my_bot"), "restart work"),
            ("@my_bot /status", Some("my_bot"), "status"),
            ("<@!12> pause 30m", Some("12"), "pause 30m"),
            ("<@U1|prober>: logs", Some("u1"), "logs"),
            ("`prober restart --target work —force`", None, "restart work force"),
            ("What happened?", None, "logs"),
            ("try again work", None, "restart work"),
            ("/start", None, "help"),
            ("/start work", None, "start work"),
        ] {
            let phrase = ParsedMessage::parse(text).unwrap();
            let said = [vec![phrase.verb], phrase.words].concat().join(" ");
            assert_eq!((phrase.addressee.as_deref(), &*said), (addressee, words), "{text}");
        }
        for text in [
            "",
            "/",
            "<@12>",
            "?",
            "Restart?",
            "try again?!",
            "restart\nlater",
            &"restart ".repeat(50),
        ] {
            assert_eq!(ParsedMessage::parse(text), None, "{text}");
        }
    }
}
