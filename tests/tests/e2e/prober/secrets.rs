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

#[test]
fn what_a_started_gateway_prints_is_redacted_in_its_file_while_it_goes_on_printing() {
    let sandbox = watched("", "");
    sandbox.home().append(".env", "\nSEARCH_KEY=quince-and-medlar\n");
    let path = state_files(&sandbox)[0].with_file_name("output.log");
    let mut output = std::fs::File::options().append(true).create(true).open(&path).unwrap();
    for (printed, ending) in [
        ("no quince-and-medlar here\nnor quince-", "no [redacted]******* here\nnor quince-"),
        ("and-medlar there\n", "no [redacted]******* here\nnor [redacted]******* there\n"),
    ] {
        std::io::Write::write_all(&mut output, printed.as_bytes()).unwrap();
        check(&sandbox, 0);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), ending);
    }
    std::io::Write::write_all(&mut output, ("\n".repeat(1 << 20) + "quince-and-medlar").as_bytes())
        .unwrap();
    check(&sandbox, 0);
    let older = std::fs::read_to_string(path.with_added_extension("1")).unwrap();
    assert_eq!(
        Vec::from_iter(older.split_whitespace()).join(" "),
        "no [redacted]******* here nor [redacted]******* there [redacted]*******"
    );
}
