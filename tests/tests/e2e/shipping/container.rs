//! The image, built by buildah, and containers of it, made with namespaces in place of an engine.

use std::collections::BTreeMap;
use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use readiness_tests::{Cmd, Sandbox};
use serde_json::Value;

use super::{in_repository, unpack_release};

pub(super) struct Image {
    root: PathBuf,
    pub config: Value,
}

impl Image {
    /// From the release archive, and the `ca-certificates.crt` in the folder `certificates`.
    pub(super) fn build(sandbox: &Sandbox, certificates: &Path) -> Self {
        let buildah = |args: &[&str]| {
            let buildah = sandbox.command("buildah").args(&["--storage-driver", "vfs"]);
            let buildah = buildah.arg("--root").arg(sandbox.path("images"));
            buildah.arg("--runroot").arg(sandbox.path("images-run")).args(args)
        };
        buildah(&[
            "build",
            "--isolation=chroot",
            "--pull-never",
            "--format=docker",
            "-t=readiness",
        ])
        .arg(format!("--build-context=release={}", unpack_release(sandbox).display()))
        .arg(format!("--build-context=certificates={}", certificates.display()))
        .arg(in_repository("docker"))
        .run()
        .expect_code(0);
        let ask = |args| buildah(args).run().expect_code(0);
        ask(&["from", "--pull-never", "--name=unpacked", "readiness"]);
        let root = PathBuf::from(ask(&["mount", "unpacked"]).stdout.trim());
        // As an engine does.
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let config = ask(&["inspect", "--type=image", "readiness"]).json();
        Self { root, config: config["Docker"]["config"].clone() }
    }

    /// A container with the image's own user and variables.
    pub(super) fn container(&self) -> Container {
        let variables = strings(&self.config["Env"]);
        let variables = variables.iter().filter_map(|it| it.split_once('='));
        Container {
            root: self.root.clone(),
            user: self.config["User"].as_str().unwrap().into(),
            env: variables.map(|(name, value)| (name.into(), value.into())).collect(),
            mounts: Vec::new(),
        }
    }

    pub(super) fn default_command(&self) -> Vec<&str> {
        strings(&self.config["Cmd"])
    }
}

pub(super) fn strings(array: &Value) -> Vec<&str> {
    array.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

/// It has a read-only root and its own processes, and shares the test's network.
#[derive(Clone)]
pub(super) struct Container {
    root: PathBuf,
    pub user: String,
    pub env: BTreeMap<String, String>,
    mounts: Vec<String>,
}

impl Container {
    pub(super) fn mount(&mut self, source: &Path, target: &str, read_only: bool) -> &mut Self {
        let inside = self.root.join(target.trim_start_matches('/'));
        if source.is_dir() {
            fs::create_dir_all(&inside).unwrap();
        } else if !target.starts_with("/proc/") {
            fs::create_dir_all(inside.parent().unwrap()).unwrap();
            fs::write(&inside, "").unwrap();
        }
        let mode = if read_only { "ro" } else { "rw" };
        self.mounts.push(format!("mount --bind -o {mode} {source:?} {inside:?}"));
        self
    }

    /// `argv`, as its process 1.
    pub(super) fn command(&self, sandbox: &Sandbox, argv: &[&str]) -> Cmd {
        let (root, mounts) = (&self.root, self.mounts.join("\n"));
        let script = format!(
            r#"set -e; mkdir -p {root:?}/proc {root:?}/dev
            mount --bind -o ro {root:?} {root:?}
            mount -t proc proc {root:?}/proc
            mount --bind /dev {root:?}/dev && mount -t tmpfs shm {root:?}/dev/shm
            {mounts}
            exec env -i "$@""#
        );
        let unshare = sandbox.command("unshare").args(&["--mount", "--pid", "--fork"]);
        let shell = unshare.args(&["sh", "-c", &script, "sh"]);
        let variables = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        let chroot = variables.fold(shell, Cmd::arg).arg("/usr/sbin/chroot");
        chroot.args(&["--groups=", "--userspec", &self.user]).arg(root).args(argv)
    }
}

/// Makes the folder `~/NAME`, with these permissions.
pub(super) fn folder(sandbox: &Sandbox, name: &str, mode: u32) -> PathBuf {
    let path = sandbox.path(name);
    fs::create_dir_all(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    path
}

/// Writes `~/NAME`, for any user to read.
pub(super) fn public_file(sandbox: &Sandbox, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = sandbox.write(name, contents);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    path
}

/// Serves DNS in the test's own network, where every name is 127.0.0.1. Returns a `resolv.conf` for it.
pub(super) fn start_name_server(sandbox: &Sandbox) -> PathBuf {
    const ASKS_FOR_IPV4: [u8; 4] = [0, 1, 0, 1];
    const LOOPBACK_RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let mut reply = query[..length].to_vec();
            reply[2..4].copy_from_slice(&[0x81, 0x80]);
            if reply.ends_with(&ASKS_FOR_IPV4) {
                reply[7] = 1;
                reply.extend(LOOPBACK_RECORD);
            }
            socket.send_to(&reply, client).unwrap();
        }
    });
    public_file(sandbox, "resolv.conf", "nameserver 127.0.0.1\n")
}
