//! The gateway's own secrets, in what its failures make the prober say.

use super::{Printed, check, journal, kill_gateway, state_files, watched};
use crate::pages::services::{Kind, Service};

#[test]
fn a_secret_with_no_shape_from_any_of_its_files_reaches_no_page_log_or_state() {
    let files = [
        ("config.yaml", "model:\n  default: test-model\n  api_key: SECRET\n"),
        ("auth.json", r#"{"providers":{"nous":{"refresh_token":"SECRET"}}}"#),
        (".env", "\u{feff}HEROKU_PAT=SECRET\r\n"),
        ("mcp-tokens/linear.json", r#"{"access": "SECRET"}"#),
        ("profiles/work/.env", "UNHEARD_OF='SECRET'\n"),
    ];
    let secret = |number: usize| format!("123e4567-e89b-12d3-a456-42661417400{number}");
    let (service, all) =
        (Service::start(Kind::Telegram), (0..files.len()).map(secret).collect::<Vec<_>>());
    let command = "['sh', '-c', 'echo ValueError: refused $(cat ~/quoted) for test-model; exit 1']";
    let target = format!(
        "[[target]]\nrestart_command = {command}\nstart_command = {command}\n{}",
        service.table()
    );
    let sandbox = watched("", &target);
    sandbox.write("quoted", all.join(" "));
    for ((name, text), secret) in files.iter().zip(&all) {
        sandbox.home().write(name, text.replace("SECRET", secret));
    }
    kill_gateway(sandbox.home());
    let printed = check(&sandbox, 2);
    printed.says(&format!("refused {}for test-model", "[redacted] ".repeat(files.len())));
    service.wait_for("refused [redacted]");
    let state = std::fs::read_to_string(&state_files(&sandbox)[0]).unwrap();
    for text in [printed.stdout, service.texts().concat(), journal(&sandbox), state] {
        assert!(!text.contains("123e4567"), "{text}");
    }
}
