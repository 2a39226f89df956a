//! Which of a gateway's variables are given to the next one, and which of them may lie on the disk.

use crate::sys::redact::is_secret_name;

/// These are about one terminal, one supervisor, one process or the prober itself. A `*` stands for any text.
const LEFT_OUT: &str = "_ PWD OLDPWD SHLVL TERM* COLUMNS LINES GPG_TTY SSH_CLIENT SSH_CONNECTION SSH_TTY STY WINDOW TMUX*
    INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET LISTEN_* WATCHDOG_* SYSTEMD_EXEC_PID XPC_* BASH_FUNC_*
    READINESS_* PROBER_* *_RESPAWNED *_READY *_SESSION_KEY";
/// These are known to hold no secret. None of them changes how a program is loaded.
const PLAIN: &str = "HOME USER LOGNAME SHELL PATH LANG LANGUAGE LC_* TZ TMPDIR XDG_* DBUS_SESSION_BUS_ADDRESS DISPLAY
    VIRTUAL_ENV CONDA_PREFIX PYTHON* NODE_PATH NODE_EXTRA_CA_CERTS SSL_CERT_* REQUESTS_CA_BUNDLE";
/// Beside its secrets, a gateway is likely to fail without these.
const NEEDED: &str = "*_PROXY *_URL *_DSN *_ALLOWED_USERS AWS_* AZURE_* GOOGLE_*";

fn is_among(patterns: &str, name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    patterns.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

pub(super) fn is_left_out(name: &str) -> bool {
    is_among(LEFT_OUT, name) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn is_needed(name: &str) -> bool {
    is_secret_name(name) || is_among(NEEDED, name)
}

/// A switch or a port is no secret.
pub(super) fn may_be_on_disk(name: &str, value: &str) -> bool {
    let is_port = is_among("PORT *_PORT", name) && value.parse::<u16>().is_ok();
    let is_switch = is_among("0 1 TRUE FALSE YES NO ON OFF", value);
    !is_secret_name(name) && (is_switch || is_port || (is_among(PLAIN, name) && !is_needed(name)))
}

/// Root holds a program's variables until that has become its user. So that user may choose only these.
pub(super) fn is_safe_for_root(name: &str) -> bool {
    (is_among(PLAIN, name) || is_needed(name)) && !is_among("LD_* DYLD_* SYSTEMD_*", name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_harmless_reaches_the_disk_or_root() {
        for (name, value, on_disk, for_root) in [
            ("PATH", "/opt/bin", true, true),
            ("API_SERVER_PORT", "8642", true, false),
            ("OPENAI_API_KEY", "1", false, true),
            ("https_proxy", "http://me:word@proxy", false, true),
            ("DATABASE_URL", "postgres://me:word@db", false, true),
            ("DB_PIN", "4321", false, false),
            ("UNHEARD_OF", "hunter2", false, false),
            ("LD_PRELOAD", "/tmp/a.so", false, false),
            ("GCONV_PATH", "/tmp", false, false),
        ] {
            assert_eq!(
                (may_be_on_disk(name, value), is_safe_for_root(name)),
                (on_disk, for_root),
                "{name}"
            );
        }
    }
}
