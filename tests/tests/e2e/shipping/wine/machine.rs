//! A fresh Wine prefix that has the two programs and Hermes for Windows.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use readiness_tests::real::isolated;
use readiness_tests::{API_KEY, Cmd, Output, Sandbox, wait_for, wait_for_some};
use serde_json::Value;

use crate::shipping::{PROGRAMS, prepared};

const WINE: &str = "/usr/lib/wine/wine64";
const WINE_SERVER: &str = "/usr/lib/wine/wineserver64";
/// It has a space, and a character that XML and the command prompt both read as their own.
pub(super) const PROGRAM_FOLDER: &str = r"C:\Program Files\R&D";
pub(super) const USER: &str = r"C:\users\root";
pub(super) const HOME: &str = r"C:\users\root\AppData\Local\hermes";

pub(super) struct Machine {
    sandbox: Sandbox,
}

/// Runs `body` in namespaces of its own, which end with all of Wine. This call must be all that a test does.
pub(super) fn with_machine(body: impl FnOnce(&Machine)) {
    isolated(|| {
        let machine = Machine { sandbox: Sandbox::new() };
        machine.boot();
        machine.install_hermes();
        body(&machine);
    });
}

impl Machine {
    fn boot(&self) {
        self.wine("wineboot").arg("--init").run().expect_code(0);
        // Task Scheduler's service does not start in the session that made the prefix.
        self.host(WINE_SERVER).arg("--wait").run().expect_code(0);
        let library = self.file(r"C:\windows\system32\bcryptprimitives.dll");
        if !library.exists() {
            fs::copy(prepared("WINE_LIBRARY"), library).unwrap();
        }
        fs::create_dir_all(self.file(PROGRAM_FOLDER)).unwrap();
        for program in PROGRAMS.map(|name| format!("{name}.exe")) {
            let installed = self.file(PROGRAM_FOLDER).join(&program);
            fs::copy(prepared("WINE_PROGRAMS").join(&program), installed).unwrap();
        }
        // Wine shuts its services down whenever no program is running.
        self.python("import threading; print('up', flush=True); threading.Event().wait()");
    }

    /// Puts `hermes.exe` where Hermes's installer does, and not on `PATH`.
    fn install_hermes(&self) {
        // No test here asks for a turn, so nothing listens at the model's address.
        let config = "model: {default: test-model, provider: custom, base_url: 'http://127.0.0.1:9/v1', \
                      api_key: test, context_length: 128000}\n\
                      security: {tirith_enabled: false, allow_lazy_installs: false}\n\
                      model_catalog: {enabled: false}\n";
        self.write(&format!(r"{HOME}\config.yaml"), config);
        let variables = "HERMES_DISABLE_LAZY_INSTALLS=1\nAWS_EC2_METADATA_DISABLED=true";
        self.write(&format!(r"{HOME}\.env"), &format!("{variables}\nAPI_SERVER_KEY={API_KEY}\n"));
        self.python(&format!(
            r"from distlib.scripts import ScriptMaker
print(ScriptMaker(None, r'{HOME}\hermes-agent\venv\Scripts').make('hermes = hermes_cli.main:main'))"
        ));
    }

    /// Starts a Python program, and waits until it has printed something.
    pub(super) fn python(&self, program: &str) {
        let python = self.piped(prepared("WINE_PYTHON").join("python.exe"));
        let running = python.args(&["-c", program]).start();
        let printed = wait_for_some("Python to print", || {
            Some(running.stdout()).filter(|printed| printed.ends_with('\n'))
        });
        assert!(!printed.contains("Traceback"), "{printed}");
    }

    fn host(&self, program: &str) -> Cmd {
        let command = self.sandbox.command(program).env_remove("READINESS_LISTEN");
        (command.env("USER", "root").env("LANG", "C.UTF-8"))
            // Wine counts the blocks that are kept for root as used.
            .env("READINESS_DISK_PERCENT", "100")
            .env("WINEDEBUG", "-all")
            .env("WINEDLLOVERRIDES", "mscoree,mshtml=")
    }

    pub(super) fn wine(&self, program: &str) -> Cmd {
        self.host(WINE).arg(program)
    }

    /// Python under Wine cannot print to a file that Linux has opened. On drive Z, Hermes would find Linux's `/proc`.
    fn piped(&self, program: impl AsRef<OsStr>) -> Cmd {
        self.host("sh")
            .args(&["-c", r#"cd ~/.wine/drive_c && "$0" "$@" 2>&1 | cat"#, WINE])
            .arg(program)
    }

    /// Runs one of the two programs, which must exit with `code` and print no path with both separators.
    #[track_caller]
    pub(super) fn run(&self, program: &str, arguments: &[&str], code: i32) -> Output {
        let output = self.wine(&format!(r"{PROGRAM_FOLDER}\{program}.exe")).args(arguments).run();
        assert_one_separator(&format!("{} {}", output.stdout, output.stderr));
        output.expect_code(code)
    }

    /// Where a path of Wine's drive C is on this machine.
    pub(super) fn file(&self, path: &str) -> PathBuf {
        let path = path.strip_prefix(r"C:\").unwrap().replace('\\', "/");
        self.sandbox.path(".wine/drive_c").join(path)
    }

    pub(super) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.file(path)).unwrap_or_default()
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.file(path).parent().unwrap()).unwrap();
        fs::write(self.file(path), text).unwrap();
    }

    /// Runs the script of the main job, which makes a home of its own.
    pub(super) fn main_job(&self) -> Output {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/main-job.py");
        let python = self.piped(prepared("WINE_PYTHON").join("python.exe"));
        python.args(&[script, "--disposable", PROGRAM_FOLDER, &program()]).run()
    }

    pub(super) fn hermes(&self, arguments: &[&str]) -> Cmd {
        self.piped(program()).args(arguments)
    }

    pub(super) fn start_gateway(&self) {
        let gateway = self.hermes(&["gateway", "run"]).start();
        wait_for_some("the gateway to be running", || {
            assert!(gateway.is_alive(), "the gateway exited: {gateway}");
            self.gateway()
        });
        // It is still starting until its first heartbeat.
        let sidecar = format!(r"{PROGRAM_FOLDER}\readiness-server.exe");
        wait_for("a report with no fault", || self.wine(&sidecar).arg("check").run().code == 0);
    }

    /// The pid and start time of the last gateway to say that it is running.
    pub(super) fn gateway(&self) -> Option<(u64, u64)> {
        let state = self.read(&format!(r"{HOME}\gateway_state.json"));
        let state: Value = serde_json::from_str(&state).ok()?;
        let identity = state["pid"].as_u64().zip(state["start_time"].as_u64());
        identity.filter(|_| state["gateway_state"] == "running")
    }

    pub(super) fn kill_gateway(&self) {
        let pid = self.gateway().unwrap().0.to_string();
        self.wine("taskkill").args(&["/f", "/pid", &pid]).run().expect_code(0);
    }
}

fn program() -> String {
    format!(r"{HOME}\hermes-agent\venv\Scripts\hermes.exe")
}

#[track_caller]
pub(super) fn assert_one_separator(text: &str) {
    let mut words = text.split(|c: char| c.is_whitespace() || c == '<');
    assert_eq!(words.find(|word| word.contains('\\') && word.contains('/')), None, "{text}");
}
