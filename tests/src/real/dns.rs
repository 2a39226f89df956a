//! CoreDNS, which is the name server of Kubernetes.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;

use crate::http::Request;
use crate::{Running, Sandbox, wait_for};

/// It listens on 127.0.0.1:53, so it runs only in [`isolated`](super::isolated). It stops when dropped.
pub struct NameServer(Running);

impl NameServer {
    /// The domain of the names that [`Self::listing`] serves.
    pub const DOMAIN: &str = "default.svc.cluster.local";

    /// Serves the zone `cluster.local` with this plugin.
    pub fn with_plugin(sandbox: &Sandbox, plugin: &str) -> Self {
        let config = format!("cluster.local:53 {{\nbind 127.0.0.1\nerrors\n{plugin}\n}}\n");
        let program = std::env::var_os("READINESS_COREDNS").expect("run this test with its script");
        let server =
            sandbox.command(program).arg("-conf").arg(sandbox.write("Corefile", config)).start();
        wait_for("CoreDNS to listen", || {
            assert!(server.is_alive(), "{server}");
            TcpStream::connect("127.0.0.1:53").is_ok()
        });
        Self(server)
    }

    /// Serves these lines of a zone file, whose names are in [`Self::DOMAIN`].
    pub fn listing(sandbox: &Sandbox, records: &str) -> Self {
        let head = "cluster.local. 5 IN SOA ns.cluster.local. root.cluster.local. 1 60 60 60 5";
        let zone = sandbox.write("zone", format!("{head}\n$ORIGIN {}.\n{records}", Self::DOMAIN));
        Self::with_plugin(sandbox, &format!("file {}", zone.display()))
    }

    /// The records that a headless Service has for a pod.
    pub fn records(service: &str, pod: &str, address: SocketAddr) -> String {
        let (host, ip, port) = (format!("{pod}.{service}"), address.ip(), address.port());
        let kind = if ip.is_ipv4() { "A" } else { "AAAA" };
        format!("_readiness._tcp.{service} 5 IN SRV 0 1 {port} {host}\n{host} 5 IN {kind} {ip}\n")
    }

    /// Gives the test's own mount namespace the `resolv.conf` of a pod.
    pub fn use_as_a_pod_would(sandbox: &Sandbox) {
        let search = format!("search {} svc.cluster.local cluster.local", Self::DOMAIN);
        let file = sandbox
            .write("resolv.conf", format!("{search}\nnameserver 127.0.0.1\noptions ndots:5\n"));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        let mount = sandbox.command("mount").arg("--bind").arg(file).arg("/etc/resolv.conf");
        mount.run().expect_code(0);
    }
}

/// Starts a sidecar for the default home that answers at every address of the test's own network, and so can stand
/// for any number of hosts. It returns when the gateway is seen to be well.
pub fn start_sidecar_of_many(sandbox: &Sandbox, port: u16, token: &str) {
    let flags = [&format!("--listen=0.0.0.0:{port}"), "--disk-percent=100"];
    sandbox.home().start_sidecar_with(|serve| serve.args(&flags).env("READINESS_TOKEN", token));
    let url = format!("http://127.0.0.1:{port}/health/detailed");
    wait_for("health", || Request::get(&url).bearer(token).send().json()["status"] == "ok");
}

impl Drop for NameServer {
    fn drop(&mut self) {
        self.0.kill();
    }
}
