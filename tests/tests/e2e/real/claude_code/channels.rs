//! The MCP servers of its chat channels. Claude Code starts them with any key, though only an account gets messages.

use readiness_tests::real::{McpServer, Reply, isolated};
use readiness_tests::{Sandbox, wait_for, wait_for_some};
use serde_json::json;

use super::agent::{Agent, Setup};
use super::is_restarted;
use crate::prober::{Printed, check, journal, run};

/// The channels `server:chat` and `plugin:bot@inline`, and a server that is no channel.
fn prepare(sandbox: &Sandbox, servers: &[McpServer; 3]) -> Vec<String> {
    let [chat, bot, notes] = servers.each_ref().map(McpServer::entry);
    let config = sandbox
        .write("mcp.json", json!({"mcpServers": {"chat": chat, "notes": notes}}).to_string());
    sandbox.write("checkout/.claude-plugin/plugin.json", json!({"name": "bot"}).to_string());
    sandbox.write("checkout/.mcp.json", json!({"mcpServers": {"bot": bot}}).to_string());
    let (config, plugin) = (config.display(), sandbox.path("checkout"));
    let flags = format!(
        "--mcp-config {config} --plugin-dir {} --channels server:chat plugin:bot@inline",
        plugin.display()
    );
    flags.split(' ').map(Into::into).collect()
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn a_channel_whose_server_has_gone_is_restarted_and_one_that_cannot_start_is_paged() {
    isolated(|| {
        let mut all = None;
        let agent = Agent::start_with(80, Setup::Key, |sandbox| {
            let names = ["for-chat", "for-bot", "for-notes"];
            prepare(sandbox, all.insert(names.map(|name| McpServer::new(sandbox, name))))
        });
        let (sandbox, [chat, bot, notes]) = (&agent.rig.sandbox, all.unwrap());
        let process_of = |server: &McpServer| wait_for_some("its server", || server.process());
        let is_well = || {
            agent.wait_until_at_rest();
            wait_for("both servers", || chat.process().and(bot.process()).is_some());
            check(sandbox, 0);
        };
        agent.converse("Hello.", "Good day.");
        is_well();
        process_of(&notes).kill();
        (0..3).for_each(|_| check(sandbox, 0).is_silent());

        // A turn is not cut off for it.
        agent.ask("Take your time.", Reply::Hang);
        agent.is("working");
        process_of(&chat).kill();
        check(sandbox, 1).says("the server of its channel server:chat is not running");
        (0..3).for_each(|_| run(sandbox, &["--quiet"], 1).is_silent());
        agent.press("Escape");
        is_restarted(&agent, "deaf (the server of its channel server:chat has gone)");
        is_well();

        bot.set_broken(true);
        process_of(&bot).kill();
        is_restarted(&agent, "deaf (the server of its channel plugin:bot@inline has gone)");
        let restarts = || journal(sandbox).matches("respawn-pane").count();
        let before = restarts();
        wait_for("a page", || {
            sandbox.prober(&[]).run().stdout.contains("plugin:bot@inline is not running")
        });
        (0..3).for_each(|_| run(sandbox, &["--quiet"], 1).is_silent());
        assert_eq!(restarts(), before);
        bot.set_broken(false);
        agent.type_in("/mcp reconnect plugin:bot:bot");
        wait_for("its end", || sandbox.prober(&[]).run().stdout.contains("no longer"));
    });
}
