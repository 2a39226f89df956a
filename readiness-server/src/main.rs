//! The `readiness-server` program.

fn main() -> std::process::ExitCode {
    readiness_server::sidecar::main()
}
