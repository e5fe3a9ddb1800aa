"""The whole server on the CUDA back end, with stand-ins in the place of a card."""

import importlib
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import onnx
import pytest

import convserve

CLASSIFIER = """(float[N,3,12,10] x, float[3,1,1] M, float[8,3,3,3] W0, float[8] B0,
    float[8,1,3,3] W1, float[8] B1, float[8,8,1,1] W2, float[5,8] W3) => (float[N,5] y)
    <float level={0.01}> {
    n = Mul(x, level)
    m = Sub(n, M)
    a = Conv<pads=[1,1,1,1], strides=[2,2]>(m, W0, B0)
    b = Relu(a)
    c = Conv<pads=[1,1,1,1], group=8>(b, W1, B1)
    d = Sigmoid(c)
    e = Mul(c, d)
    f = Conv(e, W2)
    g = Add(f, b)
    h = GlobalAveragePool(g)
    i = Flatten(h)
    y = Gemm<transB=1>(i, W3) }"""

# As Keras exports one, with an open size.
INTERLEAVED = """(uint8[N,H,W,3] x, float[3] M, float[4,3,2,3] W0) => (float[N,4,h,w] y) {
    a = Cast<to=1>(x)
    b = Mul(a, M)
    c = Transpose<perm=[0,3,1,2]>(b)
    y = Conv(c, W0) }"""

# Its second node is past float16's range.
OVERFLOWING = """(float[N,4] x) => (float[N,4] y) <float large={1000}> {
    a = Mul(x, large)
    [squared] b = Mul(a, a)
    y = Div(b, large) }"""


@pytest.fixture
def on_gpu(binaries, start_server, tmp_path, kit):
    """on_gpu({name: text}, *flags) returns the Server."""
    if not (binaries / "stand-in").exists():
        pytest.skip("this build has no CUDA")
    servers = []

    def start(texts, *flags):
        for name, text in texts.items():
            (tmp_path / f"{name}.onnx").write_bytes(kit.model(text).SerializeToString())
        flags = "--device", "cuda", "--models", tmp_path, "--max-batch", 4, *flags
        servers.append(start_server(*flags, folder=binaries / "stand-in"))
        return servers[-1]

    yield start
    for server in servers:
        assert server.stop() == 0, server.log()
        assert "stand-in: " not in server.log()


def metric(server, name):
    with urllib.request.urlopen(server.metrics_url) as page:
        found = re.findall(rf"^convserve_{re.escape(name)}\S* (\S+)$", page.read().decode(), re.M)
    assert found
    return sum(map(float, found))


def test_every_batch_size_is_replayed_from_its_first_call(on_gpu, kit):
    server = on_gpu({"net": CLASSIFIER}, "--gpu-tuning", "0")
    model = kit.model(CLASSIFIER)
    plans = metric(server, 'cache_misses_total{cache="plan"}')
    with convserve.Client(server.address) as client:
        for samples in 1, 2, 3, 4:
            inputs = kit.inputs(model, N=samples)
            kit.assert_close(client.run("net", inputs), kit.run(model, inputs))
    assert metric(server, "replayed_batches_total") == 4
    assert metric(server, 'cache_misses_total{cache="plan"}') == plans
    assert metric(server, "fallbacks_total") == 0
    assert metric(server, "tuning_seconds_total") == 0


@pytest.mark.parametrize(
    ("precision", "bound"), [("exact", 1e-5), ("fast", 5e-3), ("float16", 5e-3)]
)
def test_pictures_at_each_precision(on_gpu, kit, precision, bound):
    texts = {"net": CLASSIFIER, "keras": INTERLEAVED}
    server = on_gpu(texts, "--precision", precision, "--gpu-tuning", "0")
    assert float(server.wait_for_log(r'"net".* difference_from_cpu="(.*)"')[1]) < bound
    pixels = np.random.default_rng(0).integers(0, 256, (3, 12, 10, 3), np.uint8)
    planes = pixels.transpose(0, 3, 1, 2)
    with convserve.Client(server.address) as client:
        for name, x, own in [
            ("net", planes, planes.astype("f")),
            ("net", planes.copy(), planes.astype("f")),
            ("net", planes.astype("f"), planes.astype("f")),
            ("keras", pixels, pixels),
        ]:
            expected = kit.run(kit.model(texts[name]), {"x": own})["y"]
            actual = client.run(name, {"x": x})["y"]
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            assert actual.dtype == np.float32
            assert error < bound
            assert precision != "float16" or error > 1e-5


@pytest.mark.parametrize("precision", ["exact", "float16"])
@pytest.mark.parametrize("name", ["vit", "yolo", "int8_resnet"])
def test_the_families_of_the_gpu_check_replay_with_no_fallback(
    on_gpu, kit, tmp_path, monkeypatch, name, precision
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench/gpu")
    families = importlib.import_module("families")
    write, bound = families.FAMILIES[name]
    model = onnx.ModelProto.FromString(write(families.Writer(rehearsal=True)))
    onnx.save(model, tmp_path / "net.onnx")
    server = on_gpu({}, "--precision", precision, "--gpu-tuning", 0, "--max-batch", 2)
    inputs = kit.inputs(model, N=2)
    expected = kit.run(model, inputs)["y"]
    with convserve.Client(server.address) as client:
        error = np.abs(client.run("net", inputs)["y"] - expected).max() / np.abs(expected).max()
    assert error < (bound if precision == "exact" else max(bound, 2e-2))
    assert metric(server, "replayed_batches_total") == 1
    assert metric(server, "fallbacks_total") == 0


def test_tuning_ends_while_idle_and_replay_can_be_off(on_gpu, kit):
    server = on_gpu({"net": CLASSIFIER}, "--gpu-replay", "off", "--max-batch", 1)
    while metric(server, "tuning_waiting_layers") > 0:
        time.sleep(0.05)
    assert metric(server, "tuned_layers_total") == 3
    inputs = kit.inputs(kit.model(CLASSIFIER), N=3)
    with convserve.Client(server.address) as client:
        kit.assert_close(client.run("net", inputs), kit.run(kit.model(CLASSIFIER), inputs))
    assert metric(server, "replayed_batches_total") == 0


def test_model_whose_answers_differ_is_refused_by_its_node(on_gpu):
    x = {"x": np.full((1, 4), 0.125, "f")}
    server = on_gpu({"net": OVERFLOWING}, "--precision", "float16")
    with (
        convserve.Client(server.address) as client,
        pytest.raises(convserve.Error, match=r'first node that differs is .*"squared"'),
    ):
        client.run("net", x)
    for flags in ["--precision", "fast"], ["--precision", "float16", "--gpu-model-check", "off"]:
        with convserve.Client(on_gpu({}, *flags).address) as client:
            np.testing.assert_allclose(client.run("net", x)["y"], 15.625, rtol=1e-3)


def test_float16_on_a_cpu_stays_in_float32(serve, kit):
    client = serve({"net": kit.model(OVERFLOWING)}, "--device", "cpu", "--precision", "float16")
    assert client.run("net", {"x": np.ones((1, 4), "f")})["y"].tolist() == [[1000] * 4]


def test_server_looks_for_no_library_in_the_working_directory(binaries):
    dynamic = subprocess.check_output(["readelf", "-d", binaries / "convserve-server"], text=True)
    assert "(NEEDED)" in dynamic
    for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic):
        assert all(entry.startswith("/") for entry in path.split(":"))
