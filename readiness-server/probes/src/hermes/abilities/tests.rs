//! The lines here are those of Hermes 0.22.2 and 0.19.0, with the fields that matter.

use super::notes::Notes;
use super::*;

/// Each line begins with its second.
fn notes<N: Notes>(lines: &[(i64, &str)]) -> N {
    let mut notes = N::default();
    for (second, text) in lines {
        assert!(N::KEYWORDS.iter().any(|word| text.contains(word)), "{text}");
        let text = format!("2026-01-31 18:00:48,509 {text}");
        notes.take(at(*second), &crate::log_line::parse(&text).unwrap());
    }
    notes
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

#[test]
fn only_a_turn_that_was_moved_to_a_fallback_counts_until_the_first_model_answers() {
    let line = |step: &str| {
        let (session, what) = step.split_once(':').unwrap();
        let message = match what {
            "begins" => "conversation turn: msg='Fallback activated: a → b'".into(),
            "switch" => "Fallback activated: free → paid (custom)".into(),
            "pinned" => "Fallback activated: other → paid (custom)".into(),
            "broke" => "Profile default: free via a refused for billing/credits — using fallback paid via b.".into(),
            "login" => "Primary provider auth failed (expired). Falling back to b/paid".into(),
            model => format!("Turn ended: reason=text_response(finish_reason=stop) model={model} api_calls=1/9 session={session}"),
        };
        format!("INFO [{session}] agent.loop: {message}")
    };
    for (steps, first, expected) in [
        ("a:free a:switch a:paid", "free", 1),
        ("a:switch a:paid b:broke b:paid", "free", 2),
        ("a:switch a:paid a:begins a:paid", "free", 2),
        ("a:login a:paid b:login b:paid", "free", 2),
        ("a:login a:paid b:free b:login b:paid", "vendor/free", 1),
        ("a:switch a:paid a:switch a:paid b:other", "free", 2),
        ("a:switch a:paid a:switch a:paid b:free", "free", 0),
        ("a:switch a:paid a:switch a:paid b:other", "other", 0),
        ("a:pinned a:paid b:free c:pinned c:paid", "free", 1),
        // The same model from another provider.
        ("a:switch a:free a:switch a:free", "free", 2),
        ("a:switch a:free a:switch a:free a:free", "free", 0),
        // A person's own choice, and a turn that failed on the fallback too.
        ("a:begins a:paid a:paid", "free", 0),
        ("a:switch a:begins a:free", "free", 0),
    ] {
        let lines: Vec<_> = steps.split(' ').map(line).collect();
        let lines: Vec<_> = lines.iter().map(|it| (0, it.as_str())).collect();
        let streaks = notes::<FallbackNotes>(&lines).streaks(first).unwrap();
        assert_eq!(streaks[0].turns, expected, "{steps}");
    }
}

#[test]
fn a_server_has_failed_until_the_gateway_itself_has_it_again() {
    const FAILED: &str =
        "WARNING tools.mcp_tool: Failed to connect to MCP server 'notes' (command=x): Gone";
    const WORKS: &str = "INFO tools.mcp_tool: MCP server 'notes' (stdio): registered 1 tool(s): a";
    const PARKED: &str = "WARNING tools.mcp_tool: MCP server 'notes' failed after 5 reconnection attempts, parking; will self-probe every 300s until it recovers (state: degraded → parked): Gone";
    const REVIVED: &str =
        "WARNING tools.mcp_tool: MCP server 'notes': revived — session healthy again";
    const TRIED: &str =
        "INFO tools.mcp_tool: MCP server 'notes': attempting revival from parked state";
    const LOST: &str =
        "WARNING tools.mcp_tool: MCP server 'notes' connection lost (attempt 1/5): Gone";
    const PROCESS: &str = "INFO hermes_cli.plugins: Plugin discovery complete: 55 found";
    for (lines, has_failed) in [
        (&[(0, PROCESS), (1, FAILED)][..], true),
        (&[(0, WORKS), (1, LOST)], false),
        (&[(0, WORKS), (1, PARKED)], true),
        (&[(0, FAILED), (1, REVIVED)], false),
        (&[(0, FAILED), (1, WORKS)], false),
        (&[(0, FAILED), (100, PROCESS), (101, WORKS)], true),
        (&[(0, FAILED), (100, PROCESS), (101, WORKS), (102, WORKS)], false),
        (&[(0, WORKS), (100, PROCESS), (108, FAILED)], false),
        (&[(0, PARKED), (300, TRIED)], false),
        (&[(0, PARKED), (300, TRIED), (301, LOST)], true),
        (&[(0, PARKED), (990, TRIED)], true),
    ] {
        let notes = notes::<McpNotes>(lines);
        let failure = notes.server("notes").unwrap().failure(at(1000));
        assert_eq!(failure, has_failed.then_some("Gone"), "{lines:?}");
    }
    const RUNNING: &str = "INFO gateway.run: Gateway running with 1 platform(s)";
    for (lines, is_silent) in [
        (&[(0, PROCESS), (2, RUNNING)][..], true),
        (&[(0, PROCESS), (1, WORKS), (2, RUNNING)], false),
        (&[(2, RUNNING)], false),
    ] {
        assert_eq!(notes::<McpNotes>(lines).has_start_without_servers(), is_silent, "{lines:?}");
    }
}

#[test]
fn a_bot_is_deaf_until_it_polls_again() {
    const REFUSED: &str = "ERROR telegram.ext: Network Retry Loop (Polling Updates): Invalid token. Aborting retry loop.";
    const CONFLICT: &str = "WARNING p.telegram.adapter: [Telegram] Telegram polling conflict (1/5) — Waiting 20s for it to expire. Error: Conflict";
    const GAVE_UP: &str =
        "ERROR p.telegram.adapter: [Telegram] Telegram polling could not recover after 5 retries";
    const START: &str =
        "WARNING p.telegram.adapter: [Telegram] Connecting to Telegram (attempt 1/8)…";
    const CONNECTED: &str =
        "WARNING p.telegram.adapter: [Telegram] Connected to Telegram (polling mode)";
    const REJECTED: &str = "ERROR p.telegram.adapter: [Telegram] Failed to connect to Telegram: The token `1:a` was rejected by the server.";
    const QUOTED: &str =
        "WARNING gateway.run: [Telegram] Telegram polling could not recover: Invalid token";
    let (refused, rival) = (Some(Detail::BotRefused), Some(Detail::SecondPoller));
    for (lines, expected) in [
        (&[(110, REFUSED)][..], refused),
        (&[(110, REFUSED), (120, START)], refused),
        (&[(110, REFUSED), (120, CONNECTED)], None),
        (&[(90, REFUSED)], None),
        (&[(90, REFUSED), (110, START), (111, REJECTED)], refused),
        (&[(110, QUOTED)], None),
        (&[(110, GAVE_UP)], rival),
        (&[(150, CONFLICT), (170, CONFLICT), (190, CONFLICT)], rival),
        (&[(50, CONFLICT), (60, START), (61, CONFLICT), (189, START), (190, CONFLICT)], None),
    ] {
        let found = notes::<TelegramNotes>(lines).deafness(at(100), || None, at(200));
        assert_eq!(found.map(|(detail, _)| detail), expected, "{lines:?}");
    }
    let refusal = notes::<TelegramNotes>(&[(110, REFUSED)]);
    assert_eq!(refusal.deafness(at(100), || Some(at(120)), at(200)), None);
}

#[test]
fn only_the_servers_that_are_turned_on_are_expected() {
    let text = "mcp_servers: {a: {command: x}, b: {enabled: no}, c: {enabled: 'False'}, d: {enabled: 1}}\nfallback_providers: []";
    let configured = Configured::of(&yaml::parse(text.as_bytes()).unwrap());
    assert_eq!(
        (configured.servers, configured.has_fallback),
        (vec!["a".into(), "d".into()], false)
    );
}
