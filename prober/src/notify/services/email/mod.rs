//! Email, with one thread for each incident.

mod smtp;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use lettre::Address;
use mail_builder::MessageBuilder;
use mail_builder::headers::address::Address as AddressHeader;
use mail_builder::headers::text::Text;
use toml::Value;

use self::smtp::{Server, Session};
use super::{Call, Refusals, Service, set};
use crate::notify::message::Message;
use crate::settings::{Fields, OneOrMore, Secret, Setting};
use crate::sys::console::one_line;
use crate::sys::http::{Http, ServiceError};

const SUBJECT_CHARS: usize = 200;

#[derive(Debug)]
struct Email {
    server: Server,
    from: Mailbox,
    to: Vec<Mailbox>,
}

/// `ops@example.com`, or `Ops <ops@example.com>`.
#[derive(Debug)]
struct Mailbox {
    name: Option<String>,
    address: Address,
}

impl Setting for Mailbox {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let text = String::read(value, base)?;
        let named = text.trim().strip_suffix('>').and_then(|rest| rest.split_once('<'));
        let (name, address) = named.unwrap_or(("", &text));
        let (name, address) = (name.trim().trim_matches('"'), address.trim());
        let is_plain = address.chars().all(|c| c.is_ascii_graphic() && !"<>\",".contains(c))
            && !name.contains(|c: char| c.is_control() || c == '@');
        let address = address.parse().ok().filter(|_| is_plain).ok_or_else(|| {
            anyhow!("must be one address in ASCII, such as \"ops@example.com\"; `to` may be a list")
        })?;
        Ok(Mailbox { name: (!name.is_empty()).then(|| name.into()), address })
    }
}

impl Mailbox {
    fn header(&self) -> AddressHeader<'_> {
        AddressHeader::new_address(self.name.as_deref(), self.address.to_string())
    }
}

pub(super) fn read(fields: &mut Fields) -> Result<Arc<dyn Service>> {
    let from: Mailbox = fields.required("from")?;
    let OneOrMore(to) = fields.required("to")?;
    if to.is_empty() {
        return Err(fields.error("`to` must have an address"));
    }
    Ok(Arc::new(Email { server: Server::read(fields, &from.address)?, from, to }))
}

impl Email {
    async fn open(&self, to: &[String]) -> Result<Session, ServiceError> {
        let addresses = self.to.iter().map(|mailbox| &mailbox.address);
        let chosen: BTreeSet<_> = addresses.filter(|it| to.contains(&it.to_string())).collect();
        self.server.open(&self.from.address, &Vec::from_iter(chosen)).await
    }

    /// The subject is the only header with outside text. Mail programs keep a thread together only while
    /// its subject stays the same, so the news is in the body's first line.
    fn compose(&self, message: &Message, refusals: &Refusals) -> Vec<u8> {
        let id = |id: &str| format!("{id}@{}", self.from.address.domain());
        // A mail program would decode what follows `=?`, even into a line break.
        let subject = |title: &str| one_line(title, SUBJECT_CHARS).replace("=?", "= ?");
        let mut body = message.text();
        body.extend(
            refusals.values().map(|refusal| format!("\nNot everyone has this page yet: {refusal}")),
        );
        let mail = MessageBuilder::new()
            .from(self.from.header())
            .to(AddressHeader::new_list(self.to.iter().map(Mailbox::header).collect()))
            .date(message.at.as_second())
            .message_id(id(&message.id))
            .header("Auto-Submitted", Text::new("auto-generated"))
            .text_body(body);
        let mail = match &message.thread {
            None => mail.subject(subject(&message.title)),
            Some(first) => mail
                .subject(format!("Re: {}", subject(&first.title)))
                .in_reply_to(id(&first.id))
                .references(id(&first.id)),
        };
        let mut bytes = Vec::new();
        mail.serialize(&mut bytes);
        bytes
    }
}

impl Service for Email {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        set([("password", self.server.password())])
    }

    fn destination(&self) -> Vec<String> {
        self.recipients()
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let refusals = self.send_to(http, message, &self.recipients()).await?;
            refusals.into_values().next().map_or(Ok(()), Err)
        })
    }

    fn recipients(&self) -> Vec<String> {
        let all: BTreeSet<_> = self.to.iter().map(|it| it.address.to_string()).collect();
        all.into_iter().collect()
    }

    fn send_to<'a>(
        &'a self,
        _: &'a Http,
        message: &'a Message,
        to: &'a [String],
    ) -> Call<'a, Refusals> {
        Box::pin(async move {
            let session = self.open(to).await?;
            let refusals = session.refusals.clone();
            session.send(&self.compose(message, &refusals)).await.map(|()| refusals)
        })
    }

    fn verify<'a>(&'a self, _: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async move {
            let session = self.open(&self.recipients()).await?;
            let refusal = session.refusals.values().next().cloned();
            session.quit().await;
            refusal.map_or(Ok("the mail server takes the sender and every recipient"), Err)
        })
    }

    /// A digest could be in only one of its incidents' threads, so it is only for a flood.
    fn digests_from(&self) -> Option<usize> {
        Some(10)
    }

    fn has_threads(&self) -> bool {
        true
    }
}
