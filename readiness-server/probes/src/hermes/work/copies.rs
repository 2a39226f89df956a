//! Tells new messages from copies. `/retry` and compression write a transcript again, in one transaction,
//! under new row ids and with the old dates.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::records::{Message, MessageKind};

/// The messages of `new` that are not copies. `known` has every earlier message that is dated `from` or later.
pub(super) fn without(new: &[Message], known: &[Message], from: Timestamp) -> Vec<Message> {
    if new.is_empty() {
        return Vec::new();
    }
    let is_question = |it: &Message| it.kind == MessageKind::Question;
    let is_old = |it: &Message| it.dated.as_second() < from.as_second();
    let identity = |it: &Message| (it.conversation, it.dated, is_question(it));
    let mut seen: BTreeSet<_> = known.iter().map(identity).collect();
    let mut is_copy: Vec<_> =
        new.iter().map(|it| !seen.insert(identity(it)) || is_old(it) && !is_question(it)).collect();

    // An old question may be a new one that was held up. It is a copy if it comes before or just after one.
    let mut last_copies = BTreeMap::new();
    for (index, message) in new.iter().enumerate().filter(|(index, _)| is_copy[*index]) {
        last_copies.insert(message.conversation, index);
    }
    for (index, message) in new.iter().enumerate().filter(|(_, it)| is_old(it)) {
        if let Some(last) = last_copies.get_mut(&message.conversation)
            && index <= *last + 1
        {
            (is_copy[index], *last) = (true, index.max(*last));
        }
    }
    new.iter().zip(is_copy).filter(|(_, is_copy)| !is_copy).map(|(it, _)| *it).collect()
}
