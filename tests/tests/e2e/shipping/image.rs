//! The image by itself, with its own user and settings.

use readiness_tests::real::isolated;
use readiness_tests::{Process, Sandbox, Signal};

use super::container::{Image, folder, public_file, start_name_server, strings};
use super::{TOKEN, wait_for_status};

#[test]
#[ignore = "needs buildah and real root: run tests/shipping"]
fn it_serves_with_nothing_mounted_passes_its_healthcheck_and_stops_as_process_1() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let image = Image::build(&sandbox, "/etc/ssl/certs".as_ref());
        let container = image.container();
        assert_eq!(container.user, "10000:10000");
        let healthcheck = &strings(&image.config["Healthcheck"]["Test"])[1..];
        container.command(&sandbox, healthcheck).run().expect_code(1);

        let sidecar = container.command(&sandbox, &image.default_command()).start();
        wait_for_status("http://127.0.0.1:8641/livez", 200);
        wait_for_status("http://127.0.0.1:8641/health", 503);
        container.command(&sandbox, healthcheck).run().expect_code(0);

        let children = format!("/proc/{0}/task/{0}/children", sidecar.process().pid);
        let first = std::fs::read_to_string(children).unwrap().trim().parse().unwrap();
        Process::with_pid(first).unwrap().signal(Signal::TERM);
        sidecar.wait().expect_code(0);
    });
}

#[test]
#[ignore = "needs buildah, HAProxy and real root: run tests/shipping"]
fn its_prober_resolves_names_trusts_the_bundle_and_starts_programs() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let certify = "mkdir trusted && openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test \
            -addext subjectAltName=DNS:gateway.test -addext basicConstraints=CA:FALSE -keyout key \
            -out trusted/ca-certificates.crt && cat trusted/* key >tls.pem";
        sandbox.command("sh").args(&["-c", certify]).run().expect_code(0);
        let image = Image::build(&sandbox, &sandbox.path("trusted"));

        sandbox.home().start_gateway();
        let sidecar = sandbox.home().start_sidecar_with(|it| it.env("READINESS_TOKEN", TOKEN));
        sidecar.wait_for_status("/readyz", 200);
        let proxy = format!(
            "global\n maxconn 16\nlisten tls\n bind 127.0.0.1:443 ssl crt tls.pem\n server it {}\n\
             listen ready\n mode http\n bind 127.0.0.1:80\n http-request return status 200\n",
            sidecar.address()
        );
        sandbox.write("haproxy.cfg", proxy);
        sandbox.command("/usr/sbin/haproxy").args(&["-db", "-f", "haproxy.cfg"]).start();
        wait_for_status("http://127.0.0.1:80/", 200);

        let mut container = image.container();
        container.env.insert("READINESS_TOKEN".into(), TOKEN.into());
        container.mount(&start_name_server(&sandbox), "/etc/resolv.conf", true);
        // The programs must not heed this file, whose modules they could crash in.
        let switch = public_file(&sandbox, "nsswitch.conf", "hosts: files\n");
        container.mount(&switch, "/etc/nsswitch.conf", true);
        let look = |url| {
            container.command(&sandbox, &["prober", "--dry-run", "--json", "--url", url]).run()
        };
        look("https://gateway.test").expect_code(0);
        let refused = look("https://another.test").expect_code(3);
        assert!(refused.stdout.contains("certificate"), "{refused:?}");

        // The prober starts each program through itself, which takes no shell and no home.
        let config = "[[channel]]\nkind = 'command'\n\
                      command = ['readiness-server', 'token', '--state-dir', '/out']\n";
        let out = folder(&sandbox, "out", 0o777);
        container.mount(&public_file(&sandbox, "prober.toml", config), "/prober.toml", true);
        container.mount(&out, "/out", false);
        let notify = ["prober", "--config", "/prober.toml", "notify-test"];
        container.command(&sandbox, &notify).run().expect_code(0);
        assert!(out.join("jwt-secret.json").exists());
    });
}
