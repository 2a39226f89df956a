//! What agents write to the prober. It is data: names are checked, and text is never more than text.

use std::sync::LazyLock;

use anyhow::Result;
use prober_policy::{BlockerReport, Mail, MailContent};
use regex_lite::Regex;
use serde_json::Value;

use super::files::{field, line, lines, time};
use super::maestro::{MaestroClient, MaestroError, MessageSummary};
use super::settings::is_agent_name;
use crate::sys::console::one_line;

/// A decision is passed on whole or not at all.
pub(crate) const MAX_DECISION_BYTES: usize = 16 << 10;
const ID_FIELDS: [&str; 3] = ["blocker_id", "handoff_uuid", "incident_id"];

static ID: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\b(inc|blk|eh|rh)-\d{8}-[\w-]*\d").ok());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MailKind {
    Approval,
    Acknowledgement,
    Refusal,
    Blocker,
    Decision,
    SignOfLife,
}

impl MailKind {
    /// `None` for a message that is none of the prober's business.
    pub(super) fn of(row: &MessageSummary) -> Option<MailKind> {
        Some(match &*row.kind {
            "replacement-approval" => MailKind::Approval,
            "handoff-rejected" | "handoff-rejection" => MailKind::Refusal,
            "blocker-escalation" | "blocker" => MailKind::Blocker,
            "blocker-resolution" => MailKind::Decision,
            "status-response" | "status-ack" => MailKind::SignOfLife,
            kind if kind.starts_with("heartbeat-") => MailKind::SignOfLife,
            kind if kind == "ack" || kind.ends_with("-ack") || kind.contains("acknowledg") => {
                MailKind::Acknowledgement
            }
            _ => return None,
        })
    }
}

/// `None` if it cannot be fetched just now.
pub(super) async fn open(
    client: MaestroClient<'_>,
    row: &MessageSummary,
    kind: MailKind,
) -> Option<Mail> {
    let (id, from) = (row.id.replace('_', "-"), one_line(&row.from, 100));
    let mut mail = Mail {
        id,
        from,
        at: row.at,
        mentions: Vec::new(),
        issue: None,
        content: MailContent::Nothing,
    };
    if kind == MailKind::SignOfLife {
        return Some(mail);
    }
    let message = match client.message(&client.mailbox.from, &row.id).await {
        Ok(message) => message,
        Err(MaestroError::NotUnderstood) => {
            return Some(Mail {
                content: MailContent::Malformed("it cannot be read".into()),
                ..mail
            });
        }
        Err(_) => return None,
    };
    let mut about = message.clone();
    if let Some(original) =
        message["inReplyTo"].as_str().filter(|_| ids_in_context(&message).is_empty())
    {
        match client.message(&row.from, original).await {
            Ok(original) => about = original,
            Err(MaestroError::Down(_)) => return None,
            Err(_) => {}
        }
    }
    mail.mentions = mentions(&about);
    mail.issue =
        line(&message["content"]["context"], "blocker_issue_number").map(|it| it.replace('#', ""));
    mail.content =
        content_of(kind, &message["content"], &mail).unwrap_or_else(MailContent::Malformed);
    Some(mail)
}

fn ids_in_context(message: &Value) -> Vec<String> {
    let ids = ID_FIELDS.iter().filter_map(|name| line(&message["content"]["context"], name));
    ids.map(|id| id.to_ascii_lowercase()).collect()
}

/// The ids in its context, or else the one in its words. Words that name several are about none.
fn mentions(message: &Value) -> Vec<String> {
    let named = ids_in_context(message);
    if !named.is_empty() {
        return named;
    }
    let words = format!("{} {}", message["subject"], message["content"]["message"]).to_lowercase();
    let mut ids: Vec<_> =
        ID.iter().flat_map(|id| id.find_iter(&words)).map(|id| id.as_str()).collect();
    ids.dedup();
    if let [id] = ids[..] { vec![one_line(id, 200)] } else { Vec::new() }
}

fn content_of(kind: MailKind, content: &Value, mail: &Mail) -> Result<MailContent, String> {
    let context = &content["context"];
    Ok(match kind {
        MailKind::SignOfLife => MailContent::Nothing,
        MailKind::Refusal => MailContent::Acknowledgement { accepted: false },
        MailKind::Acknowledgement => {
            let refuses = |value: &Value| {
                *value == false || value.as_str().is_some_and(|it| it.eq_ignore_ascii_case("false"))
            };
            MailContent::Acknowledgement {
                accepted: !field(context, "ready_to_begin").is_some_and(refuses),
            }
        }
        MailKind::Approval => {
            match line(context, "decision").map(|it| it.to_lowercase()).as_deref() {
                Some("approved") => MailContent::Approval { approved: true },
                Some("rejected") => MailContent::Approval { approved: false },
                _ => return Err("its context has no `decision` of approved or rejected".into()),
            }
        }
        MailKind::Decision => {
            let text = field(context, "resolution").unwrap_or(&content["message"]).as_str();
            match text.filter(|text| !text.trim().is_empty()) {
                Some(text) if text.len() <= MAX_DECISION_BYTES => {
                    MailContent::Decision { text: text.into(), shown: one_line(text, 400) }
                }
                Some(_) => {
                    return Err(format!("its `resolution` is over {MAX_DECISION_BYTES} bytes"));
                }
                None => return Err("its `resolution` is not text".into()),
            }
        }
        MailKind::Blocker if !is_agent_name(&mail.from) => {
            return Err("its sender has no agent's name".into());
        }
        MailKind::Blocker => MailContent::Blocker(Box::new(BlockerReport {
            task_uuid: line(context, "task_uuid"),
            issue_number: line(context, "issue_number"),
            blocker_issue_number: mail.issue.clone(),
            blocker_type: line(context, "blocker_type").unwrap_or("user-decision".into()),
            blocker_description: line(context, "blocker_description")
                .or_else(|| line(content, "message"))
                .ok_or("it does not say what the blocker is")?,
            impact: line(context, "impact"),
            options: lines(context, "options"),
            agent: line(context, "agent").map(|agent| agent.to_ascii_lowercase()),
            escalated_from: mail.from.clone(),
            original_blocker_time: time(context, "original_blocker_time")
                .ok()
                .flatten()
                .unwrap_or(mail.at),
        })),
    })
}
