//! Redaction that moves no byte, for a file that another program is adding to.

use super::{MARK, STYLING, redact};

/// Writes over each secret in `bytes`, and returns whether there was one.
pub(crate) fn in_place(bytes: &mut [u8]) -> bool {
    let text = of_equal_length(bytes);
    let redacted = redact(&text);
    if redacted == text {
        return false;
    }
    let mut kept = Vec::from_iter(redacted.split(MARK)).into_iter();
    let (first, last) = (kept.next().unwrap_or_default(), kept.next_back().unwrap_or_default());
    let (mut at, end) = (first.len(), text.len().saturating_sub(last.len()));
    // Only what redaction has kept stays. If a piece is found too early, within a secret, more is hidden.
    for piece in kept {
        let Some(gap) = text.get(at..end).and_then(|rest| rest.find(piece)) else { break };
        blot(&mut bytes[at..at + gap]);
        at += gap + piece.len();
    }
    bytes.get_mut(at..end).into_iter().for_each(blot);
    true
}

/// With a space for each byte of a terminal's colours, and a mark for each that is no text.
fn of_equal_length(bytes: &[u8]) -> String {
    let chunks =
        bytes.utf8_chunks().map(|it| it.valid().to_owned() + &"?".repeat(it.invalid().len()));
    let text: String = chunks.collect();
    let Some(styling) = STYLING.as_ref().filter(|_| text.contains('\x1b')) else { return text };
    styling.replace_all(&text, |found: &regex_lite::Captures| " ".repeat(found[0].len())).into()
}

fn blot(secret: &mut [u8]) {
    secret.fill(b'*');
    if let Some(start) = secret.get_mut(..MARK.len()) {
        start.copy_from_slice(MARK.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_written_over_and_the_rest_stays_where_it_is() {
        for (before, after) in [
            (&b"all is well\n"[..], &b"all is well\n"[..]),
            (b"token=abcd, token=abcdefghijkl.x end", b"token=****, token=[redacted]**** end"),
            (
                b"\xff \x1b[1mAKIAABCDABCDABCDABCD\x1b[0m\n",
                b"\xff \x1b[1m[redacted]**********\x1b[0m\n",
            ),
            (b"[redacted] password: hunter", b"[redacted] password: ******"),
        ] {
            let mut bytes = before.to_vec();
            assert_eq!(in_place(&mut bytes), before != after);
            assert_eq!(bytes.escape_ascii().to_string(), after.escape_ascii().to_string());
        }
    }
}
