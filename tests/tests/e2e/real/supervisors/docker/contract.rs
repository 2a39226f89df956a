//! What the prober assumes of Docker.

use readiness_tests::wait_for;
use serde_json::Value;

use super::Docker;

/// `image` must have a shell, and no entry point.
pub(in crate::real::supervisors) fn holds(docker: &Docker<'_>, image: &str) {
    let run = |name, policy, script| {
        let options = ["--name", name, "--restart", policy, "--network", "host", "--env", "A=b"];
        let command = [image, "/bin/sh", "-c", script];
        docker.run(&[&["run", "--detach"], &options[..], &command].concat());
    };
    let state = |name| {
        let state = &docker.inspect(name)["State"];
        format!("{} {}", state["Status"].as_str().unwrap(), state["ExitCode"])
    };
    let wait_for_sleep = |name| {
        let top = || docker.run(&["top", name, "-o", "pid,etimes,args"]).stdout;
        wait_for("its child", || top().lines().any(|row| row.ends_with("sleep 600")));
    };
    run("one", "no", "trap 'exit 0' TERM; /bin/sleep 600 & wait");
    run("one-more", "unless-stopped", "exec /bin/sleep 600");
    assert!(docker.inspect("one")["Config"]["Env"].as_array().unwrap().contains(&"A=b".into()));
    assert_eq!(docker.run(&["ps", "--quiet"]).stdout.lines().count(), 2);

    let waiting = docker.0.command("docker").args(&["wait", "one"]).start();
    docker.crash("one");
    assert_eq!(waiting.wait().expect_code(0).stdout, "137\n");
    assert_eq!(state("one"), "exited 137");
    docker.0.command("docker").args(&["top", "one", "-o", "pid"]).run().expect_code(1);
    docker.run(&["start", "one"]);
    docker.run(&["start", "one"]);
    wait_for_sleep("one");
    docker.run(&["stop", "-t", "60", "one"]);
    assert_eq!(state("one"), "exited 0");
    docker.run(&["rm", "one"]);
    docker.0.command("docker").args(&["container", "inspect", "one"]).run().expect_code(1);

    let started = || docker.inspect("one-more")["State"]["StartedAt"].take();
    let before = started();
    docker.crash("one-more");
    wait_for("Docker to start it again", || started() != before);
    wait_for_sleep("one-more");
    docker.run(&["restart", "-t", "1", "one-more"]);
    docker.run(&["kill", "one-more"]);
    assert_eq!(state("one-more"), "exited 137");
    docker.run(&["rm", "one-more"]);

    let now = jiff::Timestamp::now().to_string();
    let mut args = vec!["events", "--since", "1", "--until", &now];
    for filter in ["container=one", "event=kill", "event=stop", "event=destroy"] {
        args.extend(["--filter", filter]);
    }
    let events = docker.run(&[&args[..], &["--format", "{{json .}}"]].concat()).stdout;
    let story = events.lines().map(|line| {
        let event: Value = serde_json::from_str(line).unwrap();
        let about = &event["Actor"]["Attributes"];
        let words = [&about["name"], &event["Action"], &about["signal"]];
        words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(
        story.collect::<Vec<_>>().join(", "),
        "one kill 15, one stop, one destroy, one-more kill 15, one-more kill 9, one-more stop, \
         one-more kill 9, one-more destroy"
    );
}
