"""Folders of small models that tell which version answered, and the means to watch their server."""

import re
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from ..conftest import PATIENCE_SECONDS
from .conftest import Onnx

HERE = Path(__file__).parent
ONES = {"x": np.ones((1, 4), np.float32)}
BROKEN = b"\x3a\x7f"
PAIR = Onnx.model(
    "(float[1,3] x) => (float[1,3] relu, float16[1,3] half) "
    "{ relu = Relu(x) half = Cast<to=10>(x) }"
)
# A classifier whose scores are a picture's mean red, green and blue.
COLOURS = {
    "colours/model.onnx": Onnx.model(
        "(float[1,3,4,4] x) => (float[1,3] y) { m = GlobalAveragePool(x) y = Flatten(m) }"
    ),
    "colours/labels.txt": "red\ngreen\nblue\n",
    "colours/config.pbtxt": 'parameters { key: "picture_fit" value { string_value: "stretch" } }',
}


def times(factor):
    """A model that multiplies its input, of shape [1, 4], by `factor`."""
    return Onnx.model(
        f"(float[1,4] x) => (float[1,4] y) <float k={{{factor}}}> {{ y = Mul(x, k) }}"
    )


def put(folder, files):
    """Writes {path: model, text or bytes}. A number stands for times(number)."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = times(content) if isinstance(content, int) else content
        data = data.encode() if isinstance(data, str) else data
        path.write_bytes(data if isinstance(data, bytes) else data.SerializeToString())
    return folder


def factor(client, name="m", **options):
    return client.run(name, ONES, **options)["y"][0, 0]


def rows(client, name="m"):
    """The versions that serve, and the reason for each that is refused."""
    (model,) = [model for model in client.models() if model.name == name]
    served = [row.version for row in model.versions if not row.error]
    return served, {row.version: row.error for row in model.versions if row.error}


def refresh(server):
    """Returns once the server has looked at its folder."""
    end = "finished looking at --models"
    looks = server.log().count(end)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: server.log().count(end) > looks)


def eventually(holds):
    end = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < end
        time.sleep(0.01)


def scrape(server, host=None):
    url = re.sub(r"//.*:", f"//{host}:", server.metrics_url) if host else server.metrics_url
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return page.read().decode()


def metric(server, name, **labels):
    """The sum of the samples that have these labels, or None if there is none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(scrape(server))
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


def triton(check, server, script="triton_client.py"):
    """Runs a check of a script that uses tritonclient."""
    python = HERE.parents[1] / "build/triton-venv/bin/python"
    command = [python, HERE / script, check, server.address, server.http_address or ""]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 0, result.stderr
