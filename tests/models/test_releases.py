"""Versions that come and go while the server runs, and what it does with a bad one."""

import queue
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import convserve

from ..conftest import environment
from .folders import BROKEN, ONES, eventually, factor, metric, put, refresh, rows, scrape, triton

PIN = "version_policy { specific { versions: [%s] } }"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def start(serve, folder):
    return lambda files, *flags, **options: serve({}, *flags, folder=put(folder, files), **options)


def test_no_call_fails_while_versions_come_and_go(start, folder, device):
    client = start({"m/1/model.onnx": 1}, device=device)
    packed = metric(client.server, "convserve_memory_bytes", pool="packed")
    stop = threading.Event()

    def call():
        seen = set()
        while not stop.is_set() or not seen:
            stats = []
            seen.add((factor(client, on_stats=stats.append), int(stats[0].model_version)))
        return seen

    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(call) for _ in range(3)]
        try:
            for version in range(2, 8):
                put(folder, {f"m/{version}/model.onnx": version})
                refresh(client.server)
                assert factor(client) == version
                shutil.rmtree(folder / f"m/{version}")
                refresh(client.server)
                assert factor(client) == 1
        finally:
            stop.set()
        assert all(answer == version for one in calls for answer, version in one.result())
    eventually(lambda: metric(client.server, "convserve_memory_bytes", pool="packed") == packed)


def test_a_poll_follows_a_volume_that_swaps_a_link(serve, folder):
    def publish(number):
        put(folder, {f"..{number}/m/1/model.onnx": number, f"..{number}/flat.onnx": number})
        (folder / "..next").symlink_to(f"..{number}")
        (folder / "..next").replace(folder / "..data")

    publish(1)
    for name in ["m", "flat.onnx"]:
        (folder / name).symlink_to(f"..data/{name}")
    client = serve({}, "--model-poll", "10ms", folder=folder)
    publish(2)
    eventually(lambda: factor(client) == factor(client, "flat") == 2)
    (folder / "flat.onnx").unlink()
    eventually(lambda: [model.name for model in client.models()] == ["m"])


def test_a_poll_sees_weights_change_wherever_they_lie(kit, start, folder):
    model = kit.model("(float[1,4] x, float[4] W) => (float[1,4] y) { y = Mul(x, W) }")
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data/w")
    model.graph.initializer[0].ClearField("raw_data")
    client = start({"other.onnx": 1}, "--model-poll", "10ms")
    put(folder, {"data/w": np.float32([5] * 4).tobytes(), "m.onnx": model})
    client.server.wait_for_log('model loaded model="m"')
    assert factor(client) == 5
    put(folder, {"data/w": np.float32([6] * 4).tobytes()})
    eventually(lambda: factor(client) == 6)


def test_a_look_that_finds_nothing_new_loads_nothing(start, folder):
    client = start({"m/1/model.onnx": 1, "m/labels.txt": "a", "n.onnx": 2})
    put(folder, {"m/README.md": "notes", "m/0/model.onnx": 7})
    refresh(client.server)
    assert client.server.log().count("model loaded") == 2


@pytest.mark.parametrize(
    ("release", "version", "reason"),
    [
        ({"m/2/model.onnx": BROKEN}, "2", "cut short"),
        ({"m/2/model.onnx": b""}, "2", "empty"),
        ({"m/2/notes": b""}, "2", "No such file"),
        ({"m/1/model.onnx": BROKEN}, "1", "cut short"),
        ({"m/config.pbtxt": "max_batch_size 3"}, "", "line 1"),
        ({"m/config.pbtxt": 'input { name: "z" }'}, "1", '"z"'),
        ({"m/config.pbtxt": PIN % 2}, "2", "no folder"),
        ({"m/config.pbtxt": PIN % 2, "m/2/model.onnx": BROKEN}, "2", "cut short"),
    ],
)
def test_a_bad_release_changes_nothing_but_a_status(start, folder, release, version, reason):
    client = start({"m/1/model.onnx": 1})
    put(folder, release)
    refresh(client.server)
    served, refused = rows(client)
    assert (served, list(refused), factor(client)) == (["1"], [version], 1)
    assert reason in refused[version]
    assert client.health()
    assert not client.models()[0].error
    assert metric(client.server, "convserve_models_refused") == 1

    shutil.rmtree(folder / "m")
    put(folder, {"m/1/model.onnx": 3})
    refresh(client.server)
    assert (rows(client), factor(client)) == ((["1"], {}), 3)
    assert metric(client.server, "convserve_models_refused") == 0


@pytest.mark.parametrize("rewritten", [{}, {"m/1/model.onnx": 5}])
def test_an_old_version_keeps_its_config_and_labels_beside_a_refused_one(start, folder, rewritten):
    client = start({"m/1/model.onnx": 1, "m/labels.txt": "old"})
    config = 'output { name: "y" dims: [2, 2] reshape { shape: [4] } } max_batch_size: 4'
    put(
        folder,
        {"m/2/model.onnx": BROKEN, "m/config.pbtxt": config, "m/labels.txt": "new"} | rewritten,
    )
    refresh(client.server)
    assert client.run("m", ONES)["y"].tolist() == [[5 if rewritten else 1] * 4]
    triton("old_labels", client.server)
    put(folder, {"m/2/model.onnx": 2})
    refresh(client.server)
    assert client.run("m", ONES)["y"].shape == (1, 2, 2)


def test_a_pin_that_fails_unloads_no_other(start, folder):
    client = start({"m/1/model.onnx": 1, "m/2/model.onnx": 2, "m/config.pbtxt": PIN % "1, 2"})
    put(folder, {"m/3/model.onnx": BROKEN, "m/config.pbtxt": PIN % "1, 3"})
    refresh(client.server)
    assert (rows(client)[0], factor(client)) == (["2", "1"], 2)


def test_an_emptied_version_rolls_back_unless_it_is_the_last(start, folder):
    client = start({"m/1/model.onnx": 1, "m/2/model.onnx": 2, "m/config.pbtxt": ""})
    (folder / "m/2/model.onnx").unlink()
    refresh(client.server)
    assert factor(client) == 1
    for version in "12":
        shutil.rmtree(folder / "m" / version)
    refresh(client.server)
    assert (factor(client), rows(client)[1]) == (1, {"": "its folder holds no version"})


def test_a_lost_volume_does_not_make_a_replica_ready(start, folder):
    client = start({"m.onnx": BROKEN})
    (folder / "m.onnx").unlink()
    refresh(client.server)
    assert not client.health()


def test_a_missing_or_empty_folder_unloads_nothing(start, folder):
    client = start({"m.onnx": 1})
    shutil.rmtree(folder)
    refresh(client.server)
    folder.mkdir()
    refresh(client.server)
    assert factor(client) == 1
    assert client.server.log().count("so what is served stays") == 2


def test_at_start_up_a_bad_version_gives_way_unless_it_is_pinned(start, cli):
    files = {f"{name}/1/model.onnx": 1 for name in ["m", "pinned"]}
    files |= {f"{name}/2/model.onnx": BROKEN for name in ["m", "pinned"]}
    client = start(files | {"pinned/config.pbtxt": PIN % 2})
    assert factor(client) == 1
    for name, version in [("m", 2), ("pinned", None), ("pinned", 1)]:
        with pytest.raises(convserve.Error, match="cut short"):
            factor(client, name, version=version)
    listing = cli("--server", client.server.address, "models").stdout
    assert "m, version 1, batched\n" in listing
    assert "m, version 2\n  error   the file is cut short" in listing


@pytest.mark.parametrize("mend", ["replace", "remove"])
def test_a_replica_that_starts_without_a_model_is_live_but_not_ready(start, folder, mend):
    client = start(
        {"m.onnx": BROKEN, "good.onnx": 2, "engine/1/model.plan": b"", "logs/2025/x": b""}
    )
    with grpc.insecure_channel(client.server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        watched = health.Watch(health_pb2.HealthCheckRequest(), timeout=120)
        live = health.Check(health_pb2.HealthCheckRequest(service="live"))
        assert (live.status, next(watched).status) == (live.SERVING, live.NOT_SERVING)
        assert (factor(client, "good"), metric(client.server, "convserve_ready")) == (2, 0)
        put(folder, {"m.onnx": 1}) if mend == "replace" else (folder / "m.onnx").unlink()
        refresh(client.server)
        assert next(watched).status == live.SERVING
    put(folder, {"late.onnx": BROKEN})
    refresh(client.server)
    assert rows(client, "late")[1]
    assert client.health()


def test_loads_and_unloads_by_call(start):
    files = {"a.onnx": 1, "b.onnx": 2, "broken.onnx": BROKEN}
    client = start(files, "--model-control", "--load-model", "a")
    triton("control", client.server)
    refresh(client.server)
    assert [model.name for model in client.models()] == ["b", "broken"]


@pytest.mark.parametrize(
    ("files", "flags", "status", "printed"),
    [
        ({"m/1/model.onnx": 1}, [], 0, "ok       m, version 1\n1 ok and 0 refused"),
        ({"m/1/model.onnx": 1, "m/2/model.onnx": BROKEN}, [], 1, "refused  m, version 2: the file"),
        ({"a.onnx": 1, "b.onnx": 1, "c.onnx": BROKEN}, ["--load-model=a,b"], 0, "2 ok"),
        ({"a.onnx": 1}, ["--load-model", "a", "--load-model", "z"], 1, "z: --load-model names it"),
        ({"line\nbreak.onnx": 1}, [], 0, "line\\nbreak, version 1"),
        ({}, [], 1, "0 ok"),
    ],
)
def test_check(binaries, folder, files, flags, status, printed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [binaries / "convserve-server", "--check", "--models", put(folder, files), *flags]
        command += ["--listen", address, "--metrics-listen", address]
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment({}), timeout=120
        )
    assert result.returncode == status, result.stderr
    assert printed in result.stdout


def test_each_model_has_its_own_figures_and_callers_add_no_label(kit, start, folder):
    model = kit.model("(float[1,4] x, float[4,4] W) => (float[1,4] y) { y = MatMul(x, W) }")
    files = {"m/1/model.onnx": model, "other.onnx": model, 'odd"\\.onnx': BROKEN}
    client = start(files)
    for samples in [1, 3]:
        client.run("m", {"x": np.ones((samples, 4))})
    for name, inputs, version in [("m", {}, 1), ("invented", ONES, None), ("m", ONES, "invented")]:
        with pytest.raises(convserve.Error):
            client.run(name, inputs, version=version)
    triton("statistics", client.server)

    def read(name, model="m", version="1", **labels):
        return metric(
            client.server, f"convserve_model_{name}", model=model, version=version, **labels
        )

    assert [read("requests_total", code=code) for code in ["OK", "INVALID_ARGUMENT"]] == [2, 1]
    assert (
        read("requests_total", version="")
        == read("requests_total", version="", code="NOT_FOUND")
        > 0
    )
    assert read("requests_total", "other") == 0
    assert read("request_duration_seconds_count") == 3
    assert 0 < read("stage_seconds_total") < read("request_duration_seconds_sum")
    assert (read("batch_size_sum"), read("batch_size_bucket", le="2")) == (4, 1)
    assert read("memory_bytes", kind="weights") == 64
    assert metric(client.server, "convserve_model_refusals", model='odd"\\') == 1
    assert "invented" not in scrape(client.server)

    put(folder, {"m/2/model.onnx": 2})
    refresh(client.server)
    assert (read("requests_total"), read("requests_total", version="2")) == (None, 0)


@pytest.mark.parametrize("count", [3, 5])
def test_models_stay_packed_if_they_fit_and_else_the_log_names_the_limit(kit, start, count):
    def layer(index):
        shape = f"float[{1024 + index},1024] W) => (float[1,{1024 + index}] y)"
        return kit.model(f"(float[1,1024] x, {shape} {{ y = Gemm<transB=1>(x, W) }}")

    def packings(client):
        before = metric(client.server, "convserve_cache_misses_total", cache="packed")
        for index in range(count):
            client.run(str(index), {"x": np.ones((1, 1024))})
        return metric(client.server, "convserve_cache_misses_total", cache="packed") - before

    client = start({f"{i}.onnx": layer(i) for i in range(count)}, "--memory-limit", "64MiB")
    if count == 5:
        assert packings(client) > 0
        client = start({}, "--memory-limit", client.server.wait_for_log(r"-limit (\d+MiB)")[1])
    assert packings(client) == 0
    assert "will be slow" not in client.server.log()


def test_a_load_is_answered_before_a_drain_ends(start):
    server = start({"m.onnx": 1}, "--model-control").server
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(server.address) as channel:
        method = channel.stream_unary("/inference.GRPCInferenceService/RepositoryModelLoad")
        held = method.future(iter(requests.get, None))
        try:
            eventually(lambda: metric(server, "convserve_memory_bytes", pool="receive"))
            server.process.terminate()
            server.wait_for_log("draining 1 calls")
        finally:
            requests.put(b"\x12\x01m")
            requests.put(None)
        assert held.result() == b""
    server.process.wait()


def test_metrics_on_every_interface_are_on_both_families(start_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    for address, hosts in [("0.0.0.0:0", ["127.0.0.1", "[::1]"]), ("[::1]:0", ["[::1]"])]:
        server = start_server("--metrics-listen", address)
        assert all("convserve_ready 1" in scrape(server, host) for host in hosts)
