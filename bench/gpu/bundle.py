"""Runs the bundle's programs on a host that has none of their libraries but CUDA's and cuDNN."""

import contextlib
import http.client
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def _version(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


@dataclass(frozen=True)
class Server:
    address: str
    metrics_address: str

    def metric(self, name: str) -> float:
        """The sum of the series that start with `name`."""
        with contextlib.closing(http.client.HTTPConnection(self.metrics_address)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def await_tuning(self) -> None:
        while self.metric("convserve_tuning_waiting_layers") > 0:
            time.sleep(0.1)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    rehearsal: bool

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal else "cuda"

    def command(self, program: str, *arguments: object) -> list[str]:
        """To be run in `environment()`."""
        words = [str(self.folder / "bin" / program), *map(str, arguments)]
        # The host's own glibc suits its driver and the sanitizer best, unless it is too old.
        glibc = self.folder / "glibc"
        if _version(platform.libc_ver()[1]) >= _version((glibc / "version").read_text()):
            return words
        return [str(next(glibc.glob("ld-*"))), "--library-path", f"{glibc}:{self._path()}", *words]

    def environment(self) -> dict[str, str]:
        """Not for Python, whose PyTorch must keep its own libstdc++ and OpenMP."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONVSERVE_")}
        return inherited | {"LD_LIBRARY_PATH": self._path(), "no_grpc_proxy": "127.0.0.1"}

    def run(self, program: str, *arguments: object, stdin: str = "") -> str:
        """Returns what the program prints. A failure raises its last line."""
        command = self.command(program, *arguments)
        done = subprocess.run(
            command, input=stdin, env=self.environment(), capture_output=True, text=True
        )
        print("$", program, *arguments, f"\n{done.stdout}{done.stderr}", file=sys.stderr)
        if done.returncode != 0:
            cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            raise RuntimeError(f"{program}: {cause}")
        return done.stdout

    def bench(self, server: Server, line: str, seconds: float = 2.5) -> Any:
        """The results of `convserve bench`, in which no call may fail."""
        seconds = 0.2 if self.rehearsal else seconds
        words = f"bench {line} --warmup {seconds / 2} --duration {seconds} --json".split()
        results = json.loads(self.run("convserve", *words, "--server", server.address))
        if failures := [result["failures"] for result in results if result["failures"]]:
            raise SystemExit(f"calls failed in bench {line}: {failures}")
        return results

    @contextlib.contextmanager
    def server(self, *flags: object) -> Iterator[Server]:
        """Gives a healthy server on loopback, which must end cleanly."""
        free = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        device = ["--device", self.device, *["--threads", "1"] * self.rehearsal]
        command = self.command("convserve-server", *device, *free, *flags)
        with tempfile.NamedTemporaryFile(dir=self.folder) as file:
            log = Path(file.name)
            process = subprocess.Popen(command, env=self.environment(), stderr=file)
            try:
                while not (ready := re.search(r"listening on (\S+) with", log.read_text())):
                    if process.poll() is not None:
                        last = log.read_text().strip().rpartition("\n")[2]
                        raise RuntimeError(f"the server did not start: {last}")
                    time.sleep(0.05)
                if refused := re.search("model not loaded.*", log.read_text()):
                    raise RuntimeError(refused[0])
                yield Server(ready[1], re.findall(r"metrics at http://(\S+)/", log.read_text())[0])
            finally:
                process.terminate()
                status = process.wait()
                print(log.read_text(), file=sys.stderr)
        if status != 0:
            raise RuntimeError(f"the server ended with exit status {status}")

    def _path(self) -> str:
        """PyTorch's wheels bring a cuDNN. It comes first, so that both sides time the same one."""
        wheels = importlib.util.find_spec("nvidia")
        roots = (wheels and wheels.submodule_search_locations) or []
        nvidia = [str(path) for root in roots for path in sorted(Path(root).glob("*/lib"))]
        inherited = os.environ.get("LD_LIBRARY_PATH", "")
        return ":".join(filter(None, [str(self.folder / "lib"), *nvidia, inherited]))
