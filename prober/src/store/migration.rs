//! Opens what version 1 stored. Nothing else in the prober knows its names.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use prober_policy::{EntryId, FaultId, SpanKind, What};
use readiness_api::{CheckName, Detail, IncidentCause, Problem};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{IncidentLine, IncidentLogs, Line, Store, Stored};

/// The keys of `state.json`, as `PARENT.OLD>NEW`. With no parent, it is renamed wherever no other rule does so.
const KEYS: &str = "memory>state stepped>last_step covered>restarting evidence>probes climb>attempt
    concerns>alerts notices_made>notifications_made outlook>status history>record pattern_told>pattern_reported
    cooling_since>cooldown_since looping>in_crash_loop rung>step succeeded_at>successor_since what>problem
    outage.attempts>steps_tried outage.heard>reported apart>independent open.gone>process_was_missing
    failed_climbs>failed_attempts excused>began_after_suspend relieved>resource_command_ran deed>recovery
    told>last_notified emergencies.told>notified invalid.told>notified last_sign>last_activity heard>active_at
    asked>sent_at waiting.asked>requested_at rejected.asked>requested_at woken>restarted_at nudges>follow_ups
    missed>missed_deadlines listening>heartbeat letters>outbox letters_made>messages_made used>handled
    handover>handoff missed_since>offline_since brief>spec climbed>result blockers.obstacle>report
    letter>message doomed>leftovers port_closed>linked_check_fails turns_counted>work roster>platforms seat>binding";
/// Others have chosen the keys within these.
const OPAQUE: [&str; 2] = ["context", "passed"];

const OBSTACLES: &str = "ladder_failed>restart_failed crash_loop>crash_loop blocked>restart_blocked
    no_means>cannot_be_restarted cooldown>cooling_down held>held_off paused>paused
    plan_overdue>planned_restart_overdue unsettled>unsettled";
const CAUSES: &str =
    "died>died hung>hung stalled>stalled_in_a_start_or_stop silent>silent degraded>degraded
    restarted_by_another>restarted_by_something_else lost_data>lost_data";

fn look_up<'t>(table: &'t str, old: &str) -> Option<&'t str> {
    table.split_whitespace().find_map(|rule| rule.strip_prefix(old)?.strip_prefix('>'))
}

/// A phrase of `/fleet`, for a word of version 1.
fn phrase(table: &str, old: &Value) -> Option<Value> {
    Some(look_up(table, old.as_str()?)?.replace('_', " ").into())
}

pub(super) fn state(stored: &mut Value) {
    rename_keys(stored, "");
    let tick = stored["state"]["tick"].as_u64().unwrap_or(0);
    let Some(state) = stored.get_mut("state").filter(|it| it.is_object()) else { return };
    let wall: Timestamp = Deserialize::deserialize(&state["last_step"]["wall"]).unwrap_or_default();
    let ago =
        |then: &Value| Duration::from_millis(tick.saturating_sub(then.as_u64().unwrap_or(tick)));
    let wall_at = |then: &Value| json!(wall.checked_sub(ago(then)).unwrap_or(wall));

    let alerts = state["alerts"].as_object().into_iter().flatten().map(|(key, alert)| {
        let mut alert = if alert.is_object() { alert.clone() } else { json!({}) };
        alert["fault"] = json!(fault_id(key, alert["summary"].as_str().unwrap_or_default()));
        alert["began"] = wall_at(&alert["since"]);
        let has_ended = alert["clear_since"].is_u64() && alert["last_notified"].is_null();
        alert["is_over"] = json!(has_ended && alert["needed_restart"].is_u64());
        alert
    });
    state["alerts"] = alerts.collect();
    if let Some(outage) = state.get_mut("outage").filter(|it| it.is_object()) {
        let reported = outage["reported"].as_array().cloned().unwrap_or_default();
        outage["was_up_in_loop"] = reported.contains(&json!("up_in_loop")).into();
        outage["reported"] = reported.iter().filter_map(|it| phrase(OBSTACLES, it)).collect();
        for key in ["result", "cause"] {
            outage[key] = renamed(&outage[key]);
        }
    }
    if let Some(cause) = state.pointer_mut("/attempt/cause") {
        *cause = renamed(cause);
    }
    if let Some(standing) = state.get_mut("standing").filter(|it| it.is_object()) {
        standing["state"] = standing["phase"].take();
        convert_faults(standing);
    }
    if state["outage"].is_object() {
        let of_alerts = state["alerts"].as_array().into_iter().flatten().map(|it| &it["fault"]);
        let seen = state["standing"]["faults"].as_array().into_iter().flatten();
        state["outage"]["named"] = seen.chain(of_alerts).cloned().collect();
    }
    // The first release had only the outage.
    if state["record"].is_null() && state["outage"].is_object() {
        let (since, cause) = (state["outage"]["since"].clone(), state["status"]["sees"].clone());
        let incident =
            json!({"opened": wall_at(&since), "cause": cause.as_str().unwrap_or_default()});
        state["record"] =
            json!({"open": {"incident": incident, "since": since, "down_since": since}});
    }
    let present = match state.pointer("/record/open/down_since").is_some_and(Value::is_u64) {
        true => "down",
        false if state["left_stopped"] == true => "stopped",
        false => "up",
    };
    let mut record = Some(state["record"].take()).filter(Value::is_object).unwrap_or(json!({}));
    record["watch"] = json!({"present": present, "probed": tick});
    if let Some(open) = record.get_mut("open").filter(|it| it["incident"].is_object()) {
        let ongoing = ago(&open["down_since"]);
        convert_incident(&mut open["incident"], ongoing);
        open["back_at"] = if present == "down" { Value::Null } else { wall_at(&open["back_at"]) };
    }
    let mut unlogged = record["unlogged"].as_array().cloned().unwrap_or_default();
    unlogged.retain(|it| it["incident"].is_object());
    unlogged.iter_mut().for_each(|it| convert_incident(&mut it["incident"], Duration::ZERO));
    record["unlogged"] = json!({"incidents": unlogged});
    state["record"] = record;
    stored["watched_by_version_1"] = json!(Duration::from_millis(tick));
}

fn renamed(word: &Value) -> Value {
    let new = word.as_str().and_then(|it| look_up("asked>requested mended>recovered", it));
    new.map_or(word.clone(), Value::from)
}

fn rename_keys(value: &mut Value, parent: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename_keys(item, parent)),
        Value::Object(fields) if !OPAQUE.contains(&parent) => {
            let each = std::mem::take(fields).into_iter().map(|(old, mut value)| {
                rename_keys(&mut value, &old);
                let new = look_up(KEYS, &format!("{parent}.{old}")).or(look_up(KEYS, &old));
                (new.map_or(old, String::from), value)
            });
            *fields = each.collect();
        }
        _ => {}
    }
}

fn convert_incident(incident: &mut Value, ongoing: Duration) {
    let down = Duration::deserialize(&incident["down"]).unwrap_or_default().saturating_add(ongoing);
    incident["downtime"] = json!({"certain": down});
    incident["began"] = incident["opened"].clone();
    let words = |key: &str| incident[key].as_str().unwrap_or_default();
    let guessed = json!(cause_in_words(words("detection"), words("cause")));
    incident["trigger"] = phrase(CAUSES, &incident["trigger"]).unwrap_or(guessed);
    convert_faults(incident);
}

/// Converts the `faults` and the `obstacle` of an object.
fn convert_faults(owner: &mut Value) {
    owner["obstacle"] = phrase(OBSTACLES, &owner["obstacle"]).into();
    let mut ids = Vec::new();
    for fault in owner["faults"].as_array().into_iter().flatten() {
        let Ok(check) = CheckName::deserialize(&fault["check"]) else { continue };
        let id = FaultId::from(What::Check(
            check,
            Detail::parse(fault["detail"].as_str().unwrap_or_default()),
        ));
        let platforms = Vec::<String>::deserialize(&fault["platforms"]).unwrap_or_default();
        ids.extend(platforms.is_empty().then(|| id.clone()));
        ids.extend(platforms.into_iter().map(|name| FaultId { subject: Some(name), ..id.clone() }));
    }
    owner["faults"] = json!(ids);
}

/// An alert's key was `[PROFILE/]WORD[ SUBJECT]`, and only its summary has the detail.
fn fault_id<'t>(key: &'t str, summary: &'t str) -> FaultId {
    let (first, subject) =
        key.split_once(' ').map_or((key, None), |(first, rest)| (first, Some(rest)));
    let (profile, word) =
        first.rsplit_once('/').map_or((None, first), |(it, word)| (Some(it), word));
    let of_check = |check| {
        let named = Detail::ALL.iter().filter(|it| summary.contains(&format!(": {it}")));
        // One alert stood for all the jobs or platforms, and its summary has the first.
        let first = summary.split_once(": ").and_then(|(_, rest)| rest.split_once(" ("));
        let subject = subject.or(match check {
            CheckName::Jobs => {
                first.map(|(job, _)| job).filter(|it| Detail::parse(it) == Detail::Unknown)
            }
            CheckName::Platforms => first.and_then(|(_, state)| Some(state.split_once(" is ")?.0)),
            _ => None,
        });
        let named =
            named.chain(Detail::ALL.iter().filter(|it| summary.contains(&format!(" ({it}"))));
        let of_job = (subject.is_some() && check == CheckName::Jobs).then_some(Detail::JobFailed);
        let detail = named.max_by_key(|it| it.as_str().len()).copied().or(of_job);
        (What::Check(check, detail.unwrap_or_default()), subject.filter(|it| *it != "unread"))
    };
    let problem = |problem| (What::Problem(problem), subject);
    let about = |problem, subject| (What::Problem(problem), Some(subject));
    let (what, subject) = match word {
        "config" if summary.starts_with("its config") => problem(Problem::Config),
        _ if let Ok(check) = CheckName::deserialize(json!(word)) => of_check(check),
        "turn_stuck" => of_check(CheckName::Turns),
        "snapshot" if subject.is_some() => problem(Problem::DataLost),
        "snapshot" => problem(Problem::Snapshot),
        "restore" => problem(Problem::Restore),
        "unknown" => problem(Problem::OutOfSight),
        "canary" | "work_command" => about(Problem::WorkCheck, word),
        "error_burst" => problem(Problem::ErrorBurst),
        "check" => problem(Problem::HostCheck),
        "unmade" => about(Problem::CheckNotMade, key.trim_start_matches("unmade check ")),
        "sidecar" => problem(Problem::Sidecar),
        "lost_platform" => {
            about(Problem::Lost, summary.trim_start_matches("it came back without "))
        }
        "paused" => (What::Problem(Problem::Paused), None),
        "abandoned_update" => problem(Problem::UpdateAbandoned),
        "hermes_cron" | "openclaw_cron" => problem(Problem::RunByGateway),
        "limit" => problem(Problem::UsageLimit),
        "logged_out" => problem(Problem::LoggedOut),
        "dialog" => problem(Problem::Dialog),
        "unanswered" => problem(Problem::Unanswered),
        "failing" => about(Problem::Unanswered, "error"),
        "stalled" if summary.contains("is not being watched") => problem(Problem::RunStalled),
        "stalled" | "unread" | "restarted" => about(Problem::Inquiry, key),
        "delivery" => problem(Problem::TeamMessages),
        "maestro" => problem(Problem::TeamInbox),
        "state" => problem(Problem::Storage),
        "state_lost" => problem(Problem::StateLost),
        "channel" => problem(Problem::Channel),
        "commands" => problem(Problem::Commands),
        _ if key.starts_with("READINESS_") => about(Problem::SettingIgnored, key),
        _ if key.contains('.') => about(Problem::TeamFile, key),
        _ => about(Problem::Unknown, key),
    };
    FaultId { what, profile: profile.map(Into::into), subject: subject.map(Into::into) }
}

/// The first release recorded a cause only in words.
fn cause_in_words(detection: &str, cause: &str) -> IncidentCause {
    match (detection, cause.split(' ').next()) {
        ("start-record", _) => IncidentCause::RestartedByAnother,
        ("heartbeat-timeout", _) => IncidentCause::Silent,
        (_, Some("dead")) => IncidentCause::Died,
        (_, Some("hung" | "stuck")) => IncidentCause::Hung,
        _ => IncidentCause::Unknown,
    }
}

/// A channel's `told.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Told {
    last_sent: Option<Timestamp>,
    incidents: Vec<(String, Timestamp)>,
}

fn told(store: &Store, channel: &str) -> Told {
    let text = readiness_probes::files::read_text(
        store.channel_file(channel, "told.json").path(),
        8 << 20,
    );
    serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default()
}

pub(crate) fn last_sent_in_version_1(store: &Store, channel: &str) -> Option<Timestamp> {
    told(store, channel).last_sent
}

impl IncidentLogs<'_> {
    /// Version 1 had a target's past only in the shared logs and in each channel's folder. This works its spans out
    /// from those, and returns the lines that its record must be given. `channels` has the name and kind of each.
    pub(crate) fn import(
        &self,
        name: &str,
        stored: &mut Stored,
        channels: &[(&str, &str)],
    ) -> Vec<Line> {
        let Some(watched) = stored.watched_by_version_1.take() else { return Vec::new() };
        let (all, record) = (self.incidents().lines, &mut stored.state.record);
        let end = stored.state.last_step.as_ref().map_or(Timestamp::now(), |it| it.wall);
        let age = |at: Timestamp| {
            end.duration_since(at).try_into().unwrap_or(Duration::ZERO).min(watched)
        };
        // What a log that has been rotated may have lost is unknown.
        let oldest = all.iter().map(|it| it.timestamp).min().filter(|_| self.has_been_rotated());
        let mut left = oldest.map_or(watched, age);
        record.spans.add(SpanKind::Unwatched, watched - left);

        let mut own: Vec<_> =
            all.into_iter().filter(|it| it.agent == name && it.version > 0).collect();
        let down = |it: &IncidentLine| (it.timestamp, Duration::from_secs(it.down_seconds));
        let mut outages: BTreeMap<_, _> = own.iter().map(down).collect();
        outages.extend(record.incident().map(|it| (it.opened, it.downtime.length())));
        for (began, down) in outages {
            let (up, down) = (left.saturating_sub(age(began).max(down)), down.min(left));
            record.spans.add(SpanKind::Up, up);
            record.spans.add(SpanKind::Down, down);
            left = left.saturating_sub(up + down);
        }
        record.spans.add(SpanKind::Up, left);

        for line in &mut own {
            line.cause_kind
                .get_or_insert(cause_in_words(&line.detection_method, &line.failure_cause));
        }
        let steps =
            self.recoveries().lines.into_iter().filter(|it| it.agent == name && it.version > 0);
        let told = channels.iter().filter_map(|&(channel, kind)| {
            let own = told(self.store, channel).incidents.into_iter().filter(|it| it.0 == name);
            let entries: Vec<_> = own.map(|(_, opened)| EntryId::of_incident(opened)).collect();
            (!entries.is_empty()).then(|| Line::Told { kind: kind.into(), entries })
        });
        steps
            .map(Line::Step)
            .chain(own.into_iter().map(|it| Line::Incident(it.into())))
            .chain(told)
            .collect()
    }
}

#[cfg(test)]
mod tests;
