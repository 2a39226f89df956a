"""The main job on any system: a real Hermes is watched, killed, recovered, paged and restored.

    python tests/main-job.py --disposable PROGRAMS HERMES

PROGRAMS is a folder with prober and readiness-server. HERMES is the path of the hermes program.
Hermes calls out to the internet, and its commands end any gateway that they find. So run this only on a
machine that is thrown away afterwards, or in namespaces of its own.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PATIENCE_SECONDS = 240
# No turn is asked for, so nothing listens at the model's address.
HERMES_CONFIG = """\
model: {default: test-model, provider: custom, base_url: 'http://127.0.0.1:9/v1', api_key: test, context_length: 128000}
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog: {enabled: false}
"""
HERMES_ENV = "HERMES_DISABLE_LAZY_INSTALLS=1\nAWS_EC2_METADATA_DISABLED=true\n"
# On a Python before 3.14, a later Hermes logs errors at each start.
THRESHOLDS = """\
[thresholds]
recheck_interval_seconds = 0.2
stable_after_seconds = 0
resolve_after_seconds = 0
error_burst_threshold = 1000
"""
MEMORY = "The owner takes tea without milk."

pages: list[str] = []


class Pager(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        pages.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()


def require(holds: bool, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")


def wait_for(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.2)


def status_of(url: str) -> int | None:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as reply:
            return int(reply.status)
    except urllib.error.HTTPError as refusal:
        return refusal.code
    except OSError:
        return None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def gateway_of(home: Path) -> tuple[int, int] | None:
    """The pid and start time of the last gateway to say that it is running."""
    try:
        state = json.loads((home / "gateway_state.json").read_bytes())
    except (OSError, ValueError):
        return None
    return (state["pid"], state["start_time"]) if state.get("gateway_state") == "running" else None


def kill(pid: int) -> None:
    # On Windows any signal ends a process at once.
    os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def main_job(programs: Path, hermes: Path, scratch: Path) -> None:
    home, config, sidecar_url = scratch / "home", scratch / "prober.toml", f"http://127.0.0.1:{free_port()}"
    memory = home / "memories" / "MEMORY.md"
    memory.parent.mkdir(parents=True)
    memory.write_text(MEMORY)
    (home / "config.yaml").write_text(HERMES_CONFIG)
    (home / ".env").write_text(HERMES_ENV)
    pager = HTTPServer(("127.0.0.1", 0), Pager)
    threading.Thread(target=pager.serve_forever, daemon=True).start()
    config.write_text(
        f"{THRESHOLDS}[[target]]\nhome = '{home}'\nurl = '{sidecar_url}'\nbackup_dir = '{scratch / 'snapshots'}'\n"
        f"[[channel]]\nkind = 'webhook'\nurl = 'http://127.0.0.1:{pager.server_port}/'\n"
    )
    # The tests' own variables would be refused as misspelt settings.
    env = {name: value for name, value in os.environ.items() if not name.startswith("READINESS_")}
    env |= {"HERMES_HOME": str(home), "PROBER_CONFIG": str(config), "READINESS_STATE_DIR": str(scratch / "state")}
    env["READINESS_DISK_PERCENT"] = "100"

    def prober(*arguments: str, says: str | None = None) -> str:
        # A file, since a gateway that the prober starts on Windows may inherit a pipe and hold it open.
        with tempfile.TemporaryFile(dir=scratch) as output:
            ran = subprocess.run([programs / "prober", *arguments], env=env, stdout=output, stderr=output, check=False)
            output.seek(0)
            said = output.read().decode()
        print("prober", *arguments, f"exited with {ran.returncode}:", ascii(said), flush=True)
        require(ran.returncode == 0 and (says or "") in said, f"expected exit code 0 and {says!r}")
        return said

    def wait_for_sidecar(route: str, status: int) -> None:
        wait_for(f"{status} from {route}", lambda: status_of(sidecar_url + route) == status)

    listen = sidecar_url.removeprefix("http://")
    with (scratch / "output").open("wb") as output:
        first = subprocess.Popen([hermes, "gateway", "run"], cwd=scratch, env=env, stdout=output, stderr=output)
    sidecar = subprocess.Popen([programs / "readiness-server", "--listen", listen], env=env)
    try:
        wait_for_sidecar("/readyz", 200)
        require(prober() == "", "a healthy run must print nothing")

        killed = gateway_of(home)
        assert killed is not None
        kill(killed[0])
        first.wait()
        wait_for_sidecar("/health", 503)
        prober(says="back online")
        wait_for_sidecar("/readyz", 200)
        require(gateway_of(home) not in (None, killed), "there is no new gateway")
        require(any("back online" in page for page in pages), f"the recovery was not paged: {pages}")

        prober("backup")
        prober("stop", says="stopped on purpose")
        memory.unlink()
        (home / "state.db").write_bytes(b"not a database")
        prober("restore", "--all", says="state.db")
        require(memory.read_text() == MEMORY, "the memory did not come back")
        require((home / "state.db").read_bytes().startswith(b"SQLite format 3"), "the database did not come back")

        prober("start")
        wait_for_sidecar("/readyz", 200)
        prober("stop", says="stopped on purpose")
        wait_for_sidecar("/health", 503)
    finally:
        subprocess.run([programs / "prober", "stop"], env=env, check=False)
        for process in (sidecar, first):
            process.kill()
            process.wait()
    print("The main job has passed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--disposable", action="store_true", required=True, help="this machine has no real gateway")
    parser.add_argument("programs", type=Path)
    parser.add_argument("hermes", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main_job(given.programs.absolute(), given.hermes.absolute(), Path(folder).resolve())
