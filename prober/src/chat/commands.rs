//! The commands. A new one is a line of [`COMMANDS`] and a function.

use std::future::ready;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::future::BoxFuture;
use prober_policy::{Offer, Verdict, format_duration};
use readiness_api::meaning::Command;
use readiness_probes::duration;

use super::parse::ParsedMessage;
use super::spending;
use crate::backup::Scope;
use crate::control::{DEFAULT_PERIOD, TargetControl};
use crate::engine::{CheckResult, Context, dry_run, for_each_target};
use crate::settings::OWN_NAME;
use crate::store::Hold;
use crate::target::Target;

const LOG_LINES: usize = 15;
const INCIDENT_LINES: usize = 10;

/// One command, as someone gave it.
pub(super) struct Invocation<'a> {
    pub context: &'a Arc<Context>,
    pub parsed: &'a ParsedMessage,
    /// What a command starts with in this chat.
    pub prefix: &'static str,
    /// Who gave it, for the record.
    pub sender: String,
    /// The target to check at once, after the answer.
    pub to_check: Option<Arc<Target>>,
}

pub(super) struct ChatCommand {
    name: &'static str,
    /// What may follow it, for `help`.
    takes: &'static str,
    /// With more words than this after it, it is taken for talk, unless it is marked as a command.
    most_words: usize,
    does: &'static str,
    pub run: for<'a> fn(&'a mut Invocation<'_>) -> BoxFuture<'a, Result<String>>,
}

const TARGET: &str = " [TARGET]";
/// The verbs that take this are left out of `help` where nothing can be replaced.
const APPROVAL: &str = " ID";

#[rustfmt::skip]
const COMMANDS: &[ChatCommand] = &[
    ChatCommand { name: "status", takes: TARGET, most_words: 1, run: |call| Box::pin(status(call)),
        does: "how things stand" },
    ChatCommand { name: "logs", takes: TARGET, most_words: 1, run: |call| Box::pin(logs(call)),
        does: "the last 15 lines of its log" },
    ChatCommand { name: "restart", takes: " [TARGET] [force]", most_words: 2, run: |call| Box::pin(restart(call)),
        does: "restart now and reset the count; force passes a blocker" },
    ChatCommand { name: "usage", takes: TARGET, most_words: 1, run: |call| Box::pin(spending::usage(call)),
        does: "tokens and cost of the last 7 days" },
    ChatCommand { name: "brake", takes: TARGET, most_words: 1, run: |call| Box::pin(spending::brake(call)),
        does: "halt new work" },
    ChatCommand { name: "stop", takes: TARGET, most_words: 1, run: |call| Box::pin(spending::stop(call)),
        does: "stop it, and leave it stopped" },
    ChatCommand { name: "start", takes: " now [TARGET]", most_words: 2, run: |call| Box::pin(spending::start(call)),
        does: "start it, and release the brake" },
    ChatCommand { name: "backup", takes: TARGET, most_words: 1, run: |call| Box::pin(spending::backup(call)),
        does: "make a snapshot" },
    ChatCommand { name: "reset", takes: TARGET, most_words: 1, run: |call| Box::pin(reset(call)),
        does: "forget past restarts and the cooldown" },
    ChatCommand { name: "restore", takes: " [database|all] [TARGET]", most_words: 1, run: |call| Box::pin(restore(call)),
        does: "bring back the last good config, the database, or all that is missing or damaged" },
    ChatCommand { name: "pause", takes: " 30m [TARGET]", most_words: 3, run: |call| Box::pin(hold(call, Hold::Pause)),
        does: "restart nothing for that long" },
    ChatCommand { name: "mute", takes: " 8h [TARGET]", most_words: 3, run: |call| Box::pin(hold(call, Hold::Mute)),
        does: "send no pages for that long" },
    ChatCommand { name: "ack", takes: " [FAULT] [TARGET]", most_words: 3, run: |call| Box::pin(ack(call)),
        does: "no more reminders of one fault, until it changes" },
    ChatCommand { name: "accept", takes: " [WORD] [TARGET]", most_words: 2, run: |call| Box::pin(accept(call)),
        does: "what it has lost, or the wider access, is meant" },
    ChatCommand { name: "resume", takes: TARGET, most_words: 1, run: |call| Box::pin(resume(call)),
        does: "end a pause and a mute" },
    ChatCommand { name: "incidents", takes: " [ID]", most_words: 1, run: |call| Box::pin(ready(incidents(call))),
        does: "past incidents and uptime, or one incident's timeline" },
    ChatCommand { name: "approve", takes: APPROVAL, most_words: 1, run: |call| Box::pin(ready(decide(call, true))),
        does: "allow a replacement" },
    ChatCommand { name: "reject", takes: APPROVAL, most_words: 1, run: |call| Box::pin(ready(decide(call, false))),
        does: "refuse a replacement" },
    ChatCommand { name: "help", takes: "", most_words: 0, run: |call| Box::pin(ready(Ok(help(call)))),
        does: "this list" },
];

static UNKNOWN: ChatCommand = ChatCommand {
    name: "",
    takes: "",
    most_words: 0,
    does: "",
    run: |call| Box::pin(ready(Ok(format!("there is no such command; {}", help(call))))),
};

/// The command that `phrase` is, unless it is only talk.
pub(super) fn recognise(parsed: &ParsedMessage) -> Option<&'static ChatCommand> {
    match COMMANDS.iter().find(|command| command.name == parsed.verb) {
        Some(command) if parsed.marked || parsed.words.len() <= command.most_words => Some(command),
        _ => parsed.marked.then_some(&UNKNOWN),
    }
}

/// What to send in a chat in place of a command of the prober, if there is such a chat command.
pub(crate) fn chat_command_for(offer: &Offer, target: Option<&str>) -> Option<String> {
    let command = offer.command.as_str();
    let known = COMMANDS.iter().find(|known| command.split(' ').next() == Some(known.name))?;
    let target = target.filter(|_| known.takes.contains(TARGET));
    let target = target.or((offer.command == Command::Start).then_some(spending::FILLER));
    Some(
        [Some(command), offer.argument.as_deref(), target]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// One target, in a line.
pub(super) fn summary_line(CheckResult { name, status, findings, .. }: &CheckResult) -> String {
    let findings: String = findings.iter().map(|finding| format!("; {finding}")).collect();
    match status.verdict {
        Verdict::Well => format!("{name} is {}{findings}.", status.sees),
        _ => format!("{name} is {}{findings}. The prober {}.", status.sees, status.next),
    }
}

impl<'a> Invocation<'a> {
    pub(super) fn words(&self) -> Vec<&'a str> {
        self.parsed.words.iter().map(String::as_str).collect()
    }

    pub(super) fn control(&self, target: &'a Target) -> TargetControl<'a> {
        TargetControl { context: self.context, target }
    }

    /// The target that `words` name, or all of them.
    pub(super) fn any(&self, words: &[&str]) -> Result<&'a [Arc<Target>]> {
        let config = &self.context.config;
        match words {
            [] => Ok(&config.targets),
            [name] => config.target(name).map(std::slice::from_ref),
            _ => bail!("that is more than {} takes; send {}help", self.parsed.verb, self.prefix),
        }
    }

    /// The target that `words` name, or the only one.
    pub(super) fn one(&self, words: &[&str]) -> Result<&'a Arc<Target>> {
        match self.any(words)? {
            [target] => Ok(target),
            _ if let Ok(target) = self.context.config.only_target() => Ok(target),
            _ => bail!(
                "say which target, as in {}{} NAME: there is {}",
                self.prefix,
                self.parsed.verb,
                self.context.config.names()
            ),
        }
    }

    /// With no target named, it holds for the prober's reports of its own faults too.
    fn for_all(
        &self,
        words: &[&str],
        control: impl Fn(TargetControl) -> Result<String>,
    ) -> Result<String> {
        let each = self.any(words)?.iter().map(|target| control(self.control(target)));
        let lines = each.collect::<Result<Vec<_>>>()?;
        if words.is_empty() {
            control(self.control(&self.context.own))?;
        }
        Ok(lines.join("\n"))
    }
}

async fn status(call: &mut Invocation<'_>) -> Result<String> {
    let chosen = call.any(&call.words())?;
    let each = for_each_target(call.context, |context, target| {
        let is_chosen = !matches!(chosen, [only] if only.name != target.name);
        async move { if is_chosen { Some(status_line(&context, &target).await) } else { None } }
    });
    let mut all: Vec<_> = each.await.into_iter().flatten().flatten().collect();
    all.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
    let well = all.iter().filter(|(verdict, _)| *verdict == Verdict::Well).count();
    let tally = (chosen.len() > 1).then(|| format!("{well} of {} targets are well.", chosen.len()));
    let faults = call.context.own_faults().into_iter();
    let faults = faults.map(|fault| format!("The {OWN_NAME} has a fault: {}", fault.summary));
    let lines = tally.into_iter().chain(all.into_iter().map(|(_, line)| line)).chain(faults);
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

async fn status_line(context: &Context, target: &Target) -> (Verdict, String) {
    let each = dry_run(context, target).await;
    let (mut line, limits) = (summary_line(&each.result), &each.probe.thresholds.values);
    if each.restarts > 0 {
        line += &format!(
            " {} restart(s) in {}.",
            each.restarts,
            format_duration(limits.restart_window)
        );
    }
    for (state, left) in [("Paused", each.controls.paused), ("Muted", each.controls.muted)] {
        line.extend(left.map(|left| format!(" {state} for {} more.", format_duration(left))));
    }
    (each.result.status.verdict, line)
}

async fn logs(call: &mut Invocation<'_>) -> Result<String> {
    let target = call.one(&call.words())?;
    Ok(match call.control(target).logs(LOG_LINES).await?.trim_end() {
        "" => format!("the log of {} is empty.", target.name),
        log => format!("the log of {} ends:\n{log}", target.name),
    })
}

async fn restart(call: &mut Invocation<'_>) -> Result<String> {
    let (force, words): (Vec<_>, Vec<_>) = call.words().into_iter().partition(|it| *it == "force");
    let target = call.one(&words)?;
    let control = call.control(target);
    if let Some(refusal) = control.request_restart(!force.is_empty()).await? {
        let forced = format!("send {}restart {} force", call.prefix, target.name);
        return Ok(refusal.replace("add --force", &forced));
    }
    control.reset()?;
    call.to_check = Some(target.clone());
    Ok(format!("restarting {}. Its restart count is reset.", target.name))
}

async fn reset(call: &mut Invocation<'_>) -> Result<String> {
    let target = call.one(&call.words())?;
    call.to_check = Some(target.clone());
    call.control(target).reset()
}

async fn restore(call: &mut Invocation<'_>) -> Result<String> {
    let (what, words): (Vec<_>, Vec<_>) =
        call.words().into_iter().partition(|it| ["database", "all"].contains(it));
    let scope = what.first().map(|it| if *it == "all" { Scope::All } else { Scope::Database });
    let target = call.one(&words)?;
    let control = call.control(target);
    let Some(scope) = scope else {
        let answer = control.restore_config(None).await?;
        call.to_check = Some(target.clone());
        return Ok(answer);
    };
    // Even after a failure, it may have to be started again.
    call.to_check = Some(target.clone());
    let mut answer = String::new();
    let restored = control.restore_snapshot(scope, None, &mut |line| answer = line + "\n").await;
    Ok(answer + &restored.map_or_else(|error| format!("{}: {error:#}", target.name), |it| it.text))
}

async fn hold(call: &mut Invocation<'_>, hold: Hold) -> Result<String> {
    let config = &call.context.config;
    let words = call.words().into_iter().filter(|word| *word != "for");
    let (names, span): (Vec<_>, Vec<_>) = words.partition(|word| config.target(word).is_ok());
    let example = format!("say for how long, as in {}{} 30m", call.prefix, call.parsed.verb);
    // On a phone, `pause 30` hardly means seconds.
    ensure!(span.concat().contains(char::is_alphabetic), example);
    let span = duration::parse(&span.join(" ")).ok();
    let span = span.with_context(|| format!("{example}, and any target of {}", config.names()))?;
    call.for_all(&names, |control| control.hold(hold, span))
}

async fn ack(call: &mut Invocation<'_>) -> Result<String> {
    let (target, done) = call.context.acknowledge(&call.words())?;
    call.to_check = Some(target.clone());
    Ok(done)
}

async fn accept(call: &mut Invocation<'_>) -> Result<String> {
    let config = &call.context.config;
    let (names, words): (Vec<_>, Vec<_>) =
        call.words().into_iter().partition(|word| config.target(word).is_ok());
    call.control(call.one(&names)?).accept(&words).await
}

async fn resume(call: &mut Invocation<'_>) -> Result<String> {
    call.for_all(&call.words(), |control| control.resume())
}

fn incidents(call: &Invocation) -> Result<String> {
    let only = match &call.words()[..] {
        [] => None,
        [id] if id.starts_with("inc-") => return Ok(call.context.timeline(id)?.text()),
        words => Some(&**call.one(words)?),
    };
    Ok(format!("incidents\n{}", call.context.history(only, DEFAULT_PERIOD).text(INCIDENT_LINES)))
}

fn decide(call: &mut Invocation, approved: bool) -> Result<String> {
    let id = call.words().concat();
    let (target, done) = call.context.decide_replacement(&id, approved, &call.sender)?;
    call.to_check = Some(target.clone());
    Ok(done)
}

fn help(call: &Invocation) -> String {
    let config = &call.context.config;
    let has_team = config.targets.iter().any(|target| target.in_team);
    let offered = COMMANDS.iter().filter(|command| has_team || command.takes != APPROVAL);
    let lines = offered.map(|ChatCommand { name, takes, does, .. }| {
        let takes = takes.replace(TARGET, if config.targets.len() > 1 { TARGET } else { "" });
        format!("\n{}{name}{takes}: {does}", call.prefix)
    });
    format!("the {OWN_NAME} watches {}.{}", config.names(), lines.collect::<String>())
}
