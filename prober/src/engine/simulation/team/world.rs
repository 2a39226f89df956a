//! The ground truth of a team with one watched agent, and what the prober is shown of it.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use prober_policy::{
    Action, Answer, Controls, Facts, Mail, MailContent, MessageType, Notification, Now,
    ReplacementOption, Reply, Request, Resource, RestartCapability, Roles, SideEffect, Task,
    TeamProbeHints, TeamView,
};
use readiness_api::ProcessState;

const MANAGER: &str = "manager";

#[derive(Default)]
pub(super) struct World {
    pub rng: Rng,
    pub now: u64,
    /// Else it is replaced by a command, and keeps its name.
    pub on_maestro: bool,
    approves_by_message: bool,
    pub is_calm: bool,
    pub is_paused: bool,
    pub has_no_view: bool,
    pub is_short_of_memory: bool,
    is_muted: bool,
    is_killing: bool,
    has_flaky_disk: bool,
    boot: u32,
    name: String,
    /// Counts the agents that there have been.
    generation: u32,
    /// Counts the processes.
    process: u32,
    is_up: bool,
    /// No restart brings it back.
    is_wrecked: bool,
    pub deadline: u64,
    /// The incident of the last request that the operator has read.
    pub asked: Option<String>,
    /// An incident's id for each true approval.
    pub approvals: Vec<String>,
    /// Each handoff that has passed validation, with its recipient.
    pub valid: Vec<(String, String)>,
    /// The handoffs that have yet to be answered, likewise.
    sent: Vec<(String, String)>,
    pub requests: Vec<Request>,
    mail: Vec<Mail>,
    tokens: u32,
}

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds as i64).unwrap()
}

impl World {
    pub(super) fn new(seed: u64) -> World {
        let mut rng = Rng::with_seed(seed);
        World {
            on_maestro: rng.bool(),
            approves_by_message: rng.bool(),
            is_killing: rng.u8(..3) > 0,
            has_flaky_disk: rng.u8(..4) == 0,
            deadline: rng.u64(..10 * 3600),
            name: "api".into(),
            is_up: true,
            rng,
            ..World::default()
        }
    }

    pub(super) fn clocks(&self) -> Now {
        let ms = self.now * 1000;
        Now { wall: at(self.now), boot: self.boot.to_string(), awake_ms: ms, uptime_ms: ms }
    }

    pub(super) fn is_well(&self) -> bool {
        self.is_up
    }

    fn one_in(&mut self, chances: u32) -> bool {
        !self.is_calm && self.rng.u32(..chances) == 0
    }

    pub(super) fn kills(&mut self) -> bool {
        self.is_killing && self.one_in(16)
    }

    pub(super) fn fails_to_save(&mut self) -> bool {
        self.has_flaky_disk && self.one_in(8)
    }

    /// The time between two runs, while anything may happen.
    pub(super) fn storm(&mut self) {
        self.now += self.rng.u64(30..600);
        if self.one_in(8) {
            (self.is_up, self.is_wrecked) = (false, self.is_wrecked || self.rng.bool());
            self.is_short_of_memory = self.one_in(4);
        }
        self.is_wrecked &= !self.one_in(40);
        self.boot += u32::from(self.one_in(30));
        (self.is_paused, self.is_muted, self.has_no_view) =
            (self.one_in(12), self.one_in(12), self.one_in(12));
        if let Some(id) = self.asked.clone() {
            match self.rng.u8(..16) {
                0..=2 => self.approve(id),
                3 => self.answer(id, Reply::Reject),
                4 => self.answer("inc-20200101-001".into(), Reply::Approve),
                5 => self.write("stranger", id, MailContent::Approval { approved: true }),
                6 => {
                    self.approvals.extend(self.approves_by_message.then(|| id.clone()));
                    self.write(MANAGER, id, MailContent::Approval { approved: true });
                }
                _ => {}
            }
        }
        if self.one_in(3) {
            let accepted = self.rng.bool();
            self.acknowledge(accepted);
        }
    }

    /// The time between two runs, once nothing more goes wrong and everyone answers.
    pub(super) fn calm(&mut self) {
        self.now += 300;
        (self.is_paused, self.is_muted, self.has_no_view) = (false, false, false);
        if let Some(id) = self.asked.clone().filter(|_| self.is_wrecked) {
            self.approve(id);
        }
        self.acknowledge(true);
    }

    fn approve(&mut self, id: String) {
        self.approvals.push(id.clone());
        self.answer(id, Reply::Approve);
    }

    fn answer(&mut self, about: String, reply: Reply) {
        self.tokens += 1;
        let (token, by) = (format!("answer {}", self.tokens), "the operator".into());
        self.requests.push(Request::Answer(Answer { token, about, by, reply }));
    }

    fn write(&mut self, from: &str, about: String, says: MailContent) {
        self.tokens += 1;
        let (id, from) = (format!("msg-{}", self.tokens), from.into());
        self.mail.push(Mail {
            id,
            from,
            at: at(self.now),
            mentions: vec![about],
            issue: None,
            content: says,
        });
        self.mail.drain(..self.mail.len().saturating_sub(8));
    }

    fn acknowledge(&mut self, accepted: bool) {
        for (id, to) in std::mem::take(&mut self.sent) {
            if !accepted && id.starts_with("RH") {
                self.sent.push((id.clone(), to.clone()));
            }
            match &*to {
                "" => self.answer(id, Reply::Acknowledge),
                to => self.write(to, id, MailContent::Acknowledgement { accepted }),
            }
        }
    }

    pub(super) fn read(&mut self, notification: &Notification) {
        let field = |name: &str| notification.topic.context[name].as_str().unwrap().to_owned();
        match notification.topic.message_type {
            Some(MessageType::ReplacementRequest) => self.asked = Some(field("incident_id")),
            Some(MessageType::Handoff) => self.sent.push((field("handoff_uuid"), String::new())),
            _ => {}
        }
    }

    pub(super) fn observe(&self, expecting: &TeamProbeHints) -> Facts {
        let mut seen = match (self.has_no_view, self.is_up) {
            (true, _) => Facts::new(ProcessState::Unknown, "out of sight"),
            (false, true) => Facts::new(ProcessState::Alive, "up"),
            (false, false) => Facts::new(ProcessState::Dead, "dead"),
        };
        seen.instance = (!self.on_maestro && !self.has_no_view).then(|| self.process.to_string());
        seen.capability = RestartCapability::Available {
            restart: false,
            stop: true,
            start: true,
            supervised: false,
        };
        seen.exhausted = (self.is_short_of_memory && !self.is_up).then_some(Resource::Memory);
        let successor = if self.on_maestro {
            format!("api-{}", self.generation + 2)
        } else {
            self.name.clone()
        };
        let task = Task {
            id: "T1".into(),
            agent: "api".into(),
            expected: Some(at(self.deadline)),
            ..Task::default()
        };
        seen.team = Some(Box::new(TeamView {
            agent: self.name.clone(),
            roles: Some(Roles {
                manager: MANAGER.into(),
                orchestrator: "orchestrator".into(),
                approves_by_message: self.approves_by_message,
            }),
            on_maestro: self.on_maestro,
            replacing: Some(ReplacementOption { successor, repeatable: self.on_maestro }),
            tasks: Some(vec![task]),
            available: vec!["web".into(), "docs".into()],
            emergency_handoff: true,
            mail: if expecting.mail { self.mail.clone() } else { Vec::new() },
            ..TeamView::default()
        }));
        seen
    }

    pub(super) fn controls(&self) -> Controls {
        let held = |is_held: bool| is_held.then_some(Duration::from_mins(1));
        let requests = self.requests.clone();
        Controls { paused: held(self.is_paused), muted: held(self.is_muted), requests }
    }

    pub(super) fn perform(&mut self, action: &Action) -> Result<String, String> {
        let fails = self.one_in(4);
        match action {
            Action::Start if self.is_wrecked => return Err("it does not start".into()),
            Action::Start => (self.is_up, self.process) = (true, self.process + 1),
            Action::Stop => self.is_up = false,
            Action::Replace(_) | Action::SideEffect(_) if fails => return Err("it failed".into()),
            Action::Replace(spec) => {
                if !self.on_maestro || spec.to != self.name {
                    (self.name, self.generation) = (spec.to.clone(), self.generation + 1);
                    self.is_wrecked = false;
                }
                (self.is_up, self.process) = (!self.is_wrecked, self.process + 1);
            }
            Action::SideEffect(SideEffect::FreeResource(_)) => self.is_short_of_memory = false,
            Action::SideEffect(SideEffect::Draft(spec)) => {
                self.valid.push((spec.id.clone(), spec.to.clone()))
            }
            Action::SideEffect(SideEffect::Post(message)) => {
                if matches!(
                    message.message_type,
                    MessageType::Handoff | MessageType::EmergencyHandoff
                ) {
                    let id = message.context["handoff_uuid"].as_str().unwrap();
                    self.sent.push((id.into(), message.to.clone()));
                }
            }
            _ => {}
        }
        Ok("done".into())
    }
}
