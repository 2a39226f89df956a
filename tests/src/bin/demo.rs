//! Shows both programs at work: a gateway is started, killed, noticed and recovered.
//!
//! The gateway is the tests' stand-in, and all of it happens in a scratch folder. With `--page` it then
//! stays, so that the status page can be opened.

#[cfg(target_os = "linux")]
fn main() {
    use std::time::Instant;

    use readiness_tests::{Cmd, Sandbox, Sidecar, http};

    fn show_health(sidecar: &Sidecar, status: u16) {
        sidecar.wait_for_status("/health", status);
        let answer = http::get(&sidecar.url("/health"));
        println!("   GET /health: {} {}", answer.status, answer.body.trim());
    }

    fn show(line: &str, command: Cmd, code: i32) {
        println!("   $ {line}");
        let output = command.run().expect_code(code);
        output.stdout.lines().chain(output.stderr.lines()).for_each(|line| println!("   {line}"));
        println!("   (exit {})", output.code);
    }

    println!("Building the programs, if they are out of date.");
    let sandbox = Sandbox::new();
    let home = sandbox.home();

    println!("\n1. Start a stand-in for the Hermes gateway, and readiness-server beside it.");
    let gateway = home.enable_api().start_gateway();
    let sidecar = home.start_sidecar();
    println!(
        "   The gateway has pid {}. The sidecar listens on {}.",
        gateway.process().pid,
        sidecar.address()
    );
    show_health(&sidecar, 200);

    println!("\n2. Run the prober, as cron would each minute. While all is well it says nothing.");
    show("prober", sandbox.prober(&[]).under_cron(), 0);

    println!("\n3. Kill the gateway with SIGKILL.");
    let killed = Instant::now();
    gateway.kill();
    show_health(&sidecar, 503);
    println!("   The sidecar noticed after {:.1} s.", killed.elapsed().as_secs_f64());
    println!("   The gateway's own state file still says {}.", home.state()["gateway_state"]);

    println!(
        "\n4. Run the prober again. It makes sure, restarts the gateway, and waits to see it healthy."
    );
    show("prober", sandbox.prober(&[]).under_cron(), 0);
    let successor = home.wait_for_gateway("running");
    show_health(&sidecar, 200);
    println!(
        "   Recovered after {:.1} s. The new gateway has pid {}.",
        killed.elapsed().as_secs_f64(),
        successor.pid
    );

    println!("\n5. Ask the prober how things stand.");
    show("prober status", sandbox.prober(&["status"]), 0);

    if !std::env::args().any(|argument| argument == "--page") {
        return println!("\nTo see all this on the status page: cargo run --bin demo -- --page");
    }
    sandbox.write_config("[thresholds]\ncheck_interval_seconds = 5\n");
    sandbox.prober(&["daemon"]).start();
    println!("\n6. Open {} and paste this token:", sidecar.url("/status"));
    println!("   {}", sidecar.token());
    println!("   The prober now runs as a daemon. Try `kill -9 {}`.", successor.pid);
    println!("   Press Enter to end the demo.");
    std::io::stdin().lines().next();
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the demo runs on Linux only")
}
