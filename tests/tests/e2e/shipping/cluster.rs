//! A Kubernetes API server and its controllers, with no nodes. Its ports are fixed, so it runs only in `isolated`.

use std::fs;
use std::path::Path;

use readiness_tests::real::NameServer;
use readiness_tests::{Cmd, Sandbox, wait_for, wait_for_some};
use serde_json::{Value, json};

use super::prepared;

const ADMIN_TOKEN: &str = "the-test-clusters-admin";
const CERTIFICATE: &str = "certificates/apiserver.crt";

pub(super) struct Cluster<'a>(&'a Sandbox);

impl<'a> Cluster<'a> {
    /// Also puts a `kubectl` for it on the sandbox's `PATH`.
    pub(super) fn start(sandbox: &'a Sandbox) -> Self {
        let tool = |name| prepared("SHIPPING_TOOLS").join("bin").join(name);
        let etcd = sandbox.command(tool("etcd")).args(&["--data-dir=etcd", "--logger=zap"]);
        etcd.args(&["--log-level=error", "--listen-client-urls=http://127.0.0.1:2379"])
            .arg("--advertise-client-urls=http://127.0.0.1:2379")
            .start();
        sandbox.write("tokens.csv", format!("{ADMIN_TOKEN},admin,1,system:masters\n"));
        sandbox.command("openssl").args(&["genrsa", "-out", "key", "2048"]).run().expect_code(0);
        let server = sandbox.command(tool("kube-apiserver")).args(&[
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--cert-dir=certificates",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
        ]);
        let server = server.start();
        let kubectl = format!(
            r#"exec {:?} --server https://127.0.0.1:6443 --certificate-authority {:?} --token {ADMIN_TOKEN} "$@""#,
            tool("kubectl"),
            sandbox.path(CERTIFICATE)
        );
        sandbox.install_script("kubectl", &kubectl);

        let cluster = Self(sandbox);
        wait_for("the API server to listen", || {
            assert!(server.is_alive(), "{server}");
            std::net::TcpStream::connect("127.0.0.1:6443").is_ok()
        });
        // Every pod needs this account, whose controller does not run here.
        wait_for("the API server to be ready", || {
            cluster.kubectl(&["get", "--raw", "/readyz"]).run().code == 0
                && cluster.kubectl(&["create", "serviceaccount", "default"]).run().code == 0
        });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": "https://127.0.0.1:6443", "certificate-authority": sandbox.path(CERTIFICATE),
            }}],
            "users": [{"name": "test", "user": {"token": ADMIN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        sandbox.write("kubeconfig", config.to_string());
        let controllers = sandbox.command(tool("kube-controller-manager")).args(&[
            "--kubeconfig=kubeconfig",
            "--controllers=statefulset,deployment,replicaset,endpointslice",
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        controllers.start();
        cluster
    }

    /// CoreDNS, which reads the Services from this cluster.
    pub(super) fn start_name_server(&self) -> NameServer {
        NameServer::with_plugin(self.0, "kubernetes {\nkubeconfig kubeconfig test\n}")
    }

    /// The `spec` of the one pod that a controller makes with this label.
    pub(super) fn wait_for_pod(&self, label: &str) -> Value {
        wait_for_some(label, || {
            let list = self.kubectl(&["get", "pods", "--output=json", "--selector", label]).run();
            list.json()["items"].get(0).map(|pod| pod["spec"].clone())
        })
    }

    /// Gives a pod an address of this machine. It does not become ready.
    pub(super) fn give_address(&self, pod: &str, ip: &str) {
        self.wait_for_pod(&format!("statefulset.kubernetes.io/pod-name={pod}"));
        self.0.command("/usr/sbin/ip").args(&["addr", "add", ip, "dev", "lo"]).run().expect_code(0);
        let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}}).to_string();
        self.kubectl(&["patch", "pod", pod, "--subresource=status", "-p", &status])
            .run()
            .expect_code(0);
    }

    pub(super) fn kubectl(&self, args: &[&str]) -> Cmd {
        self.0.command("kubectl").args(args)
    }

    /// An object, with the defaults that the server gave it.
    pub(super) fn get(&self, name: &str) -> Value {
        self.kubectl(&["get", name, "--output=json"]).run().expect_code(0).json()
    }

    /// Makes a pod of a controller's template.
    pub(super) fn create_pod(&self, name: &str, template: &Value) -> Cmd {
        let metadata = json!({"name": name, "labels": template["metadata"]["labels"]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
        self.kubectl(&["create", "-f"]).arg(self.0.write("pod.json", pod.to_string()))
    }

    /// Gives `program` what a pod is given to find the API server. `/run` is the test's own.
    pub(super) fn as_if_inside(&self, program: Cmd) -> Cmd {
        let account = Path::new("/run/secrets/kubernetes.io/serviceaccount");
        fs::create_dir_all(account).unwrap();
        fs::write(account.join("token"), ADMIN_TOKEN).unwrap();
        fs::copy(self.0.path(CERTIFICATE), account.join("ca.crt")).unwrap();
        program.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", "6443")
    }
}
