"""Flags, their environment variables, and the ways in which a start can fail."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

# Hides the GPUs of a host that has some.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@pytest.fixture
def run(binaries, tmp_path):
    def run_server(*flags, env=None, through=()):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONVSERVE_")}
        ports = {"CONVSERVE_LISTEN": "127.0.0.1:0", "CONVSERVE_METRICS_LISTEN": "127.0.0.1:0"}
        return subprocess.run(
            [*through, binaries / "convserve-server", *flags],
            cwd=tmp_path,
            env=inherited | ports | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run_server


@pytest.fixture
def refusal(run):
    """Runs a server that must not start, and returns its one line."""

    def refused(*flags, status, env=None):
        result = run(*flags, env=env)
        assert (result.returncode, result.stdout) == (status, "")
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr

    return refused


@pytest.mark.parametrize(
    ("flag", "value", "phrase"),
    [
        ("--device", "gpu", "auto, cpu, cuda"),
        ("--device", "cuda:-1", "cuda:N"),
        ("--threads", "0", "from 1 to 1024"),
        ("--max-batch", "1.5", "whole number"),
        ("--max-batch", "1\n2", "whole number"),
        ("--max-batch-delay", "2", "with its unit"),
        ("--drain-timeout", "-1s", "with its unit"),
        ("--memory-limit", "512", "such as 512MiB"),
        ("--memory-limit", "lots", "such as 512MiB"),
        ("--precision", "half", "exact or fast or float16"),
        ("--gpu-replay", "yes", "on or off"),
        ("--gpu-tuning", "5", "with its unit"),
        ("--log-format", "xml", "text or json"),
        ("--log-level", "loud", "debug"),
        ("--token-file", "missing", "No such file"),
        ("--tls-cert", ".", "folder"),
    ],
)
def test_a_wrong_value_is_named_as_a_flag_or_a_variable(refusal, flag, value, phrase):
    variable = "CONVSERVE_" + flag[2:].upper().replace("-", "_")
    line = refusal(f"{flag}={value}", status=2)
    assert f"{flag} ({variable}) is" in line
    assert phrase in line
    assert refusal(status=2, env={variable: value}) == line


@pytest.mark.parametrize(
    ("env", "spins"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_idle_threads_spin_briefly_unless_told_otherwise(run, env, spins):
    settings = run("--version", env=env | {"OMP_DISPLAY_ENV": "verbose"}).stderr
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", settings)[-1] == spins


def test_a_server_started_through_a_loader_stays_with_it(run):
    loader = re.search(r"/\S+/ld-linux\S+", Path("/proc/self/maps").read_text())[0]
    settings = run("--version", env={"OMP_DISPLAY_ENV": "verbose"}, through=[loader]).stderr
    assert settings.count("GOMP_SPINCOUNT") == 1


@pytest.mark.parametrize("word", ["--max-bacth", "stray", "--threads"])
def test_a_wrong_word(refusal, word):
    line = refusal(word, status=2)
    assert word in line
    assert "--help" in line


def test_a_flag_wins_over_its_variable(start_plain):
    env = {
        "CONVSERVE_MAX_BATCH": "5",
        "CONVSERVE_MAX_BATCH_DELAY": "1.5ms",
        "CONVSERVE_THREADS": "3",
    }
    plain = start_plain("--max-batch", 7, "--memory-limit", "0.5 GiB", "--device=cpu", env=env)
    info = plain.call("GetServerInfo", {})
    assert (info.max_batch, info.max_batch_delay_seconds) == (7, 0.0015)
    assert (info.memory_limit_bytes, info.max_request_bytes) == (512 << 20, 64 << 20)
    assert info.device_description.startswith("3 threads")
    assert info.cpu_fallback_reason == ""
    assert plain.metric("convserve_cpu_fallback") == 0


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen"])
def test_an_address_that_is_taken_or_malformed(refusal, server, flag):
    assert f"{server.address} ({flag}): Address already in use" in refusal(
        flag, server.address, status=1
    )
    for address in ["50051", ":50051", "127.0.0.1:65536", "127.0.0.1:x"]:
        assert f"{address} ({flag}): expected HOST:PORT" in refusal(flag, address, status=1)


def test_a_unix_socket_is_taken_over_only_from_a_dead_server(start_plain, refusal, tmp_path):
    address = f"unix:{tmp_path}/s"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(f"{tmp_path}/s")
    plain = start_plain("--listen", address)
    assert plain.server.address == address
    assert "already in use" in refusal("--listen", address, status=1)
    plain.check_a_good_call()

    (tmp_path / "notes").write_text("mine")
    assert "not a socket" in refusal("--listen", "unix:notes", status=1)
    assert (tmp_path / "notes").read_text() == "mine"
    assert "No such file" in refusal("--listen", "unix:missing/s", status=1)


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_cuda_with_no_gpu_does_not_fall_back(refusal, device):
    assert re.search("CUDA|GPU|NVIDIA", refusal("--device", device, status=1, env=NO_GPU))


def test_auto_says_everywhere_why_it_chose_the_cpu(start_plain):
    plain = start_plain(env=NO_GPU)
    info = plain.call("GetServerInfo", {})
    assert info.device == "cpu"
    assert info.cpu_fallback_reason
    assert f"no GPU, so using the CPU: {info.cpu_fallback_reason}" in plain.server.log()
    assert plain.metric("convserve_cpu_fallback") == 1


def test_the_version_is_the_one_that_callers_see(run, plain):
    assert run("--version").stdout == plain.call("GetServerInfo", {}).version + "\n"


def test_the_manual_lists_every_flag_as_help_does(run):
    page = (Path(__file__).parents[2] / "docs/flags.md").read_text()
    listed = re.findall(r"^\| `(--[^`]+)` \| `(\w+)` \| (.*?) \|", page, re.M)
    helped = re.findall(
        r"^  (--\S+(?: \w+)?)(?: \.\.\.)? \(Env:(\w+)\)\s+(.*)", run("--help").stdout, re.M
    )
    assert len(helped) == run("--help").stdout.count("\n  --") - 1  # --version
    assert [row[:2] for row in listed] == [row[:2] for row in helped]
    for (flag, _, default), (_, _, text) in zip(listed, helped, strict=True):
        # What follows ": " depends on the machine.
        said = re.search(r"\(([^(]*?)(: .*)?\)$", text)
        assert default.strip("`") == (said[1] if said else "none"), flag


def test_a_memory_limit_past_the_machine_is_warned_of(server, start_server):
    assert "warning --memory-limit is more than" in start_server("--memory-limit", "60TiB").log()
    assert "--memory-limit is more than" not in server.log()
