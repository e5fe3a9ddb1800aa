"""Folders as people have them, and what each setting of config.pbtxt does."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convserve

from .folders import BROKEN, ONES, factor, metric, put, rows, triton

EVERYTHING = """
# A comment, with { and "
name: "another"
backend: "onnxruntime"
max_batch_size: 8
input [ { name: "x", data_type: TYPE_FP32, format: FORMAT_NCHW, dims: [ 4 ] } ]  # another
output [ { name: "y" data_type: TYPE_FP32 dims: 4 } ]
instance_group [ { count: 2 kind: KIND_GPU gpus: [] rate_limiter { priority: 1 } } ]
dynamic_batching { preferred_batch_size: [ 4, 8 ] default_queue_policy { max_queue_size: 9 } }
optimization {
  cuda { graphs: true graph_spec [ { batch_size: 1 input { key: "x" value { dim: [4] } } } ] }
  execution_accelerators { gpu_execution_accelerator : [ {
    name : "tensorrt" parameters { key: "precision_mode" value: "FP16" } } ] }
}
response_cache { enable: true }
model_transaction_policy { decoupled: false }
parameters: { key: "team" value: { string_value: "vision" } }
parameters: { key: "precision" value: { string_value: "float16" } }
"""

# The config, and what its refusal must say.
REFUSED = {
    "max_batch_size: 8\n\ninput [ {": "line 3",
    "\nversion_polcy { all {} }": 'line 2: Message type "inference.ModelConfig" has no field named',
    'name: "\\377"': "not UTF-8",
    'backend: "python"': 'the backend "python"',
    'platform: "tensorrt_plan"': 'the platform "tensorrt_plan"',
    'ensemble_scheduling { step [ { model_name: "a" model_version: -1 } ] }': "an ensemble",
    'sequence_batching { control_input [ { name: "START" } ] }': "sequence_batching",
    "model_transaction_policy { decoupled: True }": "decoupled",
    "batch_input [ { kind: BATCH_ITEM_SHAPE } ]": "batch_input",
    'model_repository_agents { agents [ { name: "checksum" } ] }': "model_repository_agents",
    'input { name: "x" allow_ragged_batch: true }': "allow_ragged_batch",
    'input { name: "z" }': 'input "z" is not in the model, which has "x"',
    'input [ { name: "x" }, { name: "x" } ]': "listed twice",
    'input { name: "x" data_type: TYPE_FP16 }': "TYPE_FP16, but the model's is TYPE_FP32",
    'max_batch_size: 2 input { name: "x" dims: [1, 4] }': "[-1, 1, 4] with the batch axis",
    'output { name: "y" dims: [1, 5] }': "[1, 5], but the model's is [-1, 4]",
    'input { name: "x" dims: [5] reshape { shape: [1, 4] } }': "cannot be reshaped",
    'input { name: "x" dims: [0, 4] }': "neither above 0 nor -1",
    'output { name: "y" label_filename: "none.txt" }': "none.txt",
    'output { name: "y" label_filename: "../labels.txt" }': "not inside the model's folder",
    'default_model_filename: "/m.onnx"': "not inside the model's folder",
    'parameters { key: "precision" value { string_value: "int8" } }': 'precision is "int8"',
    'model_warmup { inputs { key: "z" value { dims: [4] } } }': 'no input "z"',
    "max_batch_size: -1": "negative",
    "version_policy { latest {} }": "chooses no version",
    "dynamic_batching { priority_levels: 2 }": "default_priority_level is 0; expected 1 to 2",
    'model_warmup { name: "w" inputs { key: "x" value { dims: [5] } } }': 'model_warmup "w"',
}

# The files of a model that answers 2.
SERVED = {
    "everything": {"1/model.onnx": 2, "config.pbtxt": EVERYTHING},
    "windows": {"1/model.onnx": 2, "config.pbtxt": "\ufeff" + EVERYTHING.replace("\n", "\r\n")},
    "empty": {"1/model.onnx": 2, "config.pbtxt": "", "config.json": "not ours"},
    "short_dims": {"1/model.onnx": 2, "config.pbtxt": 'input { name: "x" dims: [4] }'},
    "pinned": {
        "1/model.onnx": 2,
        "2/model.onnx": 1,
        "config.pbtxt": "version_policy: {specific: {versions: [1]}}",
    },
    "named": {
        "1/net.onnx": 2,
        "1/model.onnx": 1,
        "config.pbtxt": 'default_model_filename: "net.onnx"',
    },
    "nested": {"1/model.onnx/model.onnx": 2},
    "plain": {"model.onnx": 2, "model_fp16.onnx": 1, "model.safetensors": b""},
    "under_onnx": {"onnx/model.onnx": 2, "onnx/model_int8.onnx": 1},
    "only": {"resnet.onnx": 2, "._resnet.onnx": BROKEN},
    "padded": {"00000009/model.onnx": 1, "00000010/model.onnx": 2},
    "lettered": {"1/model.onnx": 2, "v2/model.onnx": 1, "model.onnx": 1},
    "latin": {"1/model.onnx": 2, "config.pbtxt": b"# caf\xe9", "labels.txt": b"caf\xe9"},
    "bad_json": {"model.onnx": 2, "config.json": '{"id2label": {'},
    "mixed": {"2/model.onnx": 2, "003/model.onnx": 1},
}

# The files, and what the refusal must say.
UNSERVED = {
    "unnumbered": ({"v1/model.onnx": 1}, '"unnumbered/v1/model.onnx" is not where'),
    "two_files": ({"a.onnx": 1, "b.onnx": 1}, "default_model_filename"),
    "no_version": ({"config.pbtxt": ""}, "holds no version"),
    "tensorrt": ({"1/model.plan": b""}, "TensorRT"),
    "python": ({"1/model.py": b""}, "Python"),
    "checkpoint": ({"model.safetensors": b""}, "export it to ONNX"),
    "wide": ({"1/model.onnx": 1, "config.pbtxt": "name: ''".encode("utf-16")}, "not UTF-8"),
    "misnamed": ({"1/resnet.onnx": 1}, "default_model_filename"),
    "beside": ({"../beside.onnx": 1, "config.pbtxt": ""}, "belongs in NAME/1/model.onnx"),
}

OTHERS = {
    "labelled/1/model.onnx": 1,
    "labelled/config.pbtxt": 'max_batch_size: 4 output { name: "y" label_filename: "names" }',
    "labelled/names": "ant\nbee",
    "labelled/labels.txt": "not\nthese",
    "listed/1/model.onnx": 1,
    "listed/1/labels.txt": "\ufeffant\r\nbee\r\n\u732b\r\n",
    "listed/labels.txt": "not\nthese",
    "hub/onnx/model.onnx": 1,
    "hub/config.json": json.dumps({"id2label": {"1": "b: c", "0": "a"}, "size": None}),
    "whole/1/model.onnx": 1,
    "whole/config.pbtxt": "max_batch_size: 0",
    "all/config.pbtxt": "version_policy { all {} }",
    "latest/config.pbtxt": "version_policy { latest { num_versions: 2 } }",
    "latest/4/model.onnx": BROKEN,
    "sliced/config.pbtxt": "max_batch_size: 3",
    "delayed/config.pbtxt": "max_batch_size: 3 "
    "dynamic_batching { max_queue_delay_microseconds: 3600000000 }",
} | {f"{name}/{n}/model.onnx": n for name in ["all", "latest"] for n in [1, 2, 3]}

PICTURES = "(float[N,2,H,W] x, float[3,2,1,1] K) => (float[N,3,H,W] y) { y = Conv(x, K) }"


@pytest.fixture(scope="module")
def client(kit, serve, tmp_path_factory):
    folder = put(tmp_path_factory.mktemp("models"), OTHERS)
    for index, config in enumerate(REFUSED):
        put(folder / f"refused{index}", {"1/model.onnx": 1, "config.pbtxt": config})
    for name, files in (SERVED | {name: files for name, (files, _) in UNSERVED.items()}).items():
        put(folder / name, files)
    reverse = "<int64[4] i={3,2,1,0}> { y = Gather<axis=1>(x, i) }"
    for name in ["sliced", "delayed"]:
        put(
            folder / name,
            {"1/model.onnx": kit.model("(float[1,4] x) => (float[1,4] y) " + reverse)},
        )
    mean = kit.model(
        "(float[N,4] x) => (float[4] y) { y = ReduceMean<axes=[0], keepdims=0>(x) }", 13
    )
    put(folder / "mixing", {"1/model.onnx": mean, "config.pbtxt": "max_batch_size: 8"})
    reshaped = """max_batch_size: 4
        input { name: "x" dims: [-1, 6] reshape { shape: [-1, 2, 3] } }
        output { name: "y" dims: [1] reshape { shape: [] } }"""
    total = "(float[N,T,2,3] x) => (float[N] y) { y = ReduceSum<axes=[1,2,3], keepdims=0>(x) }"
    put(folder / "reshaped", {"1/model.onnx": kit.model(total, 11), "config.pbtxt": reshaped})
    for name, config in {
        "narrowed": 'max_batch_size: 4 input { name: "x" dims: [2, 5, 7] }',
        "warmed": 'model_warmup { batch_size: 2 inputs { key: "x" value { dims: [2, 9, 11] } } }',
    }.items():
        put(folder / name, {"1/model.onnx": kit.model(PICTURES), "config.pbtxt": config})
    return serve({}, folder=folder)


@pytest.mark.parametrize(("index", "config"), enumerate(REFUSED))
def test_a_model_is_never_served_against_its_config(client, index, config):
    served, refused = rows(client, f"refused{index}")
    assert not served
    assert REFUSED[config] in "".join(refused.values())


@pytest.mark.parametrize("name", SERVED)
def test_the_right_file_answers(client, name):
    assert factor(client, name) == 2
    skipped = {"mixed": ["003"], "lettered": ["model.onnx", "v2"]}
    assert list(rows(client, name)[1]) == skipped.get(name, [])


@pytest.mark.parametrize(("name", "fault"), [("latin", "not UTF-8"), ("bad_json", "not a JSON")])
def test_labels_that_cannot_be_read_are_told_of(client, name, fault):
    client.server.wait_for_log(f'without labels model="{name}".*{fault}')


@pytest.mark.parametrize("name", UNSERVED)
def test_nothing_is_skipped_in_silence(client, name):
    with pytest.raises(convserve.Error, match=UNSERVED[name][1]):
        factor(client, name)


def test_labels_and_settings_come_back_in_tritons_protocol(client):
    triton("configured", client.server)


def test_a_call_chooses_among_the_versions(client, cli, tmp_path):
    assert [factor(client, "all", version=one) for one in [None, 1, "2", "03"]] == [3, 1, 2, 3]
    assert rows(client, "latest")[0] == ["3", "2"]
    with pytest.raises(convserve.Error, match='served in version 3 and 2, not "1"'):
        factor(client, "latest", version=1)
    np.save(tmp_path / "x.npy", ONES["x"])
    cli("--server", client.server.address, "run", "all", "x.npy", "--model-version", 2, "-o", "out")
    assert np.load(tmp_path / "out/x.npy")[0, 0] == 2


def test_batch_size_and_delay_are_the_models_own(client):
    def batch_size(name, samples):
        stats = []
        x = np.arange(4 * samples, dtype=np.float32).reshape(-1, 4)
        y = client.run(name, {"x": x}, on_stats=stats.append)["y"]
        np.testing.assert_array_equal(y, x[:, ::-1])
        return stats[0].batch_size

    assert batch_size("sliced", 10) == 3
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(batch_size, ["delayed"] * 3, [1] * 3)) == [3, 3, 3]


def test_a_batch_axis_that_the_model_lacks_is_refused(client):
    assert 'max_batch_size is 8, but "y" is always [4]' in rows(client, "mixing")[1]["1"]


def test_callers_see_the_configs_shapes(client):
    x = np.arange(60, dtype=np.float32).reshape(2, 5, 6)
    np.testing.assert_array_equal(client.run("reshaped", {"x": x})["y"], [[435], [1335]])
    with pytest.raises(convserve.Error, match=r"expected \[-1, -1, 6\]"):
        client.run("reshaped", {"x": x.reshape(2, 5, 2, 3)})
    with pytest.raises(convserve.Error, match=r"expected \[-1, 2, 5, 7\]"):
        client.run("narrowed", {"x": np.ones((1, 2, 5, 8))})


@pytest.mark.parametrize(("name", "shape"), [("narrowed", (1, 2, 5, 7)), ("warmed", (2, 2, 9, 11))])
def test_the_configs_shapes_are_planned_before_the_first_call(client, name, shape):
    before = metric(client.server, "convserve_cache_misses_total", cache="plan")
    client.run(name, {"x": np.ones(shape, np.float32)})
    assert metric(client.server, "convserve_cache_misses_total", cache="plan") == before


def test_the_parameter_precision_overrides_the_flag(kit, serve, tmp_path, device):
    model = kit.model("(float[1,4] x, float[4,4] W) => (float[1,4] y) { y = MatMul(x, W) }")
    half = 'parameters { key: "precision" value { string_value: "float16" } }'
    put(tmp_path, {"exact.onnx": model, "half/1/model.onnx": model, "half/config.pbtxt": half})
    client = serve({}, folder=tmp_path, device=device)
    y, rounded = (client.run(name, ONES)["y"] for name in ["exact", "half"])
    assert (y != y.astype(np.float16)).any()
    assert (rounded == (rounded.astype(np.float16) if device == "cuda" else y)).all()


def test_a_call_that_waits_past_its_queues_timeout_is_refused(serve, tmp_path):
    config = """dynamic_batching {
        priority_levels: 3 default_priority_level: 2
        default_queue_policy { allow_timeout_override: true }
        priority_queue_policy { key: 1
            value { timeout_action: DELAY default_timeout_microseconds: 1 } }
        priority_queue_policy { key: 3 value { default_timeout_microseconds: 1 } } }"""
    put(tmp_path, {"patient/1/model.onnx": 1, "patient/config.pbtxt": config})
    triton("queued", serve({}, folder=tmp_path).server)
