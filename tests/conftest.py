"""Fixtures that run the real binaries, from $CONVSERVE_TEST_BIN or build/release/bin."""

import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

import convserve

BIN = Path(os.environ.get("CONVSERVE_TEST_BIN", Path(__file__).parents[1] / "build/release/bin"))
BIN = BIN.resolve()
PATIENCE_SECONDS = 120


def environment(extra):
    """The developer's own CONVSERVE_ settings would change what the binaries do."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONVSERVE_")}
    return inherited | (extra or {})


class Server:
    """A healthy convserve-server, on free loopback ports unless `flags` or `env` name others."""

    def __init__(self, *flags, env=None, folder=BIN):
        flags = [str(flag) for flag in flags]
        named = {flag.split("=")[0] for flag in flags} | set(env or {})
        for flag, variable in [
            ("--listen", "CONVSERVE_LISTEN"),
            ("--metrics-listen", "CONVSERVE_METRICS_LISTEN"),
        ]:
            if not named & {flag, variable}:
                flags += [flag, "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [folder / "convserve-server", *flags],
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment(env),
        )
        self._log = ""
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            self.address = self.wait_for_log(r"listening on (\S+) ")[1]
            self.metrics_url = self.wait_for_log(r"metrics at (http://\S+/metrics)")[1]
            http = re.search(r"HTTP at https?://(\S+)", self._log)
            self.http_address = http and http[1]
        except BaseException:
            self.stop()
            raise

    def log(self):
        """What the server has written to stderr so far; all of it, once the server has ended."""
        if self.process.poll() is not None:
            self._reader.join()
        return self._log

    def wait_for_log(self, pattern):
        """The first match of a regular expression in the log, once there is one."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._ended or re.search(pattern, self._log), PATIENCE_SECONDS
            )
        match = re.search(pattern, self._log)
        assert match, f"the server never logged {pattern!r}:\n{self._log}"
        return match

    def stop(self):
        """Sends SIGTERM, if the server is running, and returns its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self._reader.join()

    def _read_log(self):
        with self.process.stderr:
            for line in self.process.stderr:
                with self._changed:
                    self._log += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()


@pytest.fixture(scope="session")
def binaries():
    """The folder that holds convserve-server and convserve."""
    return BIN


def starter():
    servers = []

    def start(*flags, **options):
        servers.append(Server(*flags, **options))
        return servers[-1]

    yield start
    for started in servers:
        started.stop()


@pytest.fixture
def start_server():
    """start_server(*flags, env=None, folder=BIN) returns a Server, stopped after the test."""
    yield from starter()


@pytest.fixture(scope="module")
def start_module_server():
    """As start_server, but stopped after the last test in the file."""
    yield from starter()


@pytest.fixture(scope="session")
def server():
    """A server with default settings, shared by all tests. It must outlive them and end cleanly."""
    shared = Server()
    yield shared
    assert shared.stop() == 0, shared.log()


@pytest.fixture(scope="session")
def client(server):
    with convserve.Client(server.address) as connected:
        yield connected


@pytest.fixture
def cli(server, tmp_path):
    """cli(*args) runs `convserve` in tmp_path against `server`, and returns the ended process.

    The exit status must be 0, unless `check=False`.
    """

    def run(*args, check=True, env=None):
        result = subprocess.run(
            [BIN / "convserve", *map(str, args)],
            cwd=tmp_path,
            env=environment({"CONVSERVE_SERVER": server.address} | (env or {})),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """A folder of NAME.pem and NAME.key. `ca` signs `server` and `client`; `other`, `stranger`."""
    folder = tmp_path_factory.mktemp("pem")

    def openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)

    def make(name, signer=None, host="IP:127.0.0.1"):
        leaf = (
            f"-CA {signer}.pem -CAkey {signer}.key "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName={host}"
        )
        openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {leaf if signer else ''}"
        )

    make("ca")
    make("other")
    make("server", "ca")
    make("client", "ca")
    make("stranger", "other")
    make("elsewhere", "ca", host="DNS:elsewhere.test")
    openssl("pkey -in client.key -aes128 -passout pass:word -out encrypted.key")
    for name in "ca.pem", "client.pem", "client.key":
        (folder / f"crlf-{name}").write_bytes((folder / name).read_bytes().replace(b"\n", b"\r\n"))
    return folder
