"""Checks that test_triton.py runs with the real tritonclient: triton_client.py CHECK ADDRESS"""

import functools
import queue
import sys
import time

import grpc
import numpy as np
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

CHECK, ADDRESS = sys.argv[1:3]
TOKEN = {"authorization": "Bearer secret"}
X = np.float32([[-1, 5, 2], [4, -3, 0.5]])

client = triton.InferenceServerClient(ADDRESS)
stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(ADDRESS))


def tensor(array, name="x"):
    given = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array)


def refused(code, reason, call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except InferenceServerException as error:
        status, message = error.status(), error.message()
    except grpc.RpcError as error:
        status, message = str(error.code()), error.details()
    else:
        raise AssertionError(f"no refusal for {reason}")
    assert status == f"StatusCode.{code}", (status, message)
    assert reason in message, message


def metadata():
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata().name == "convserve"
    asked = [("pair", ""), ("pair", "7"), ("pair", "1"), ("pair", "8"), ("unknown", "")]
    assert [client.is_model_ready(*one) for one in asked] == [True, True, False, False, False]
    port = {"datatype": "FP32", "shape": ["-1", "3"]}
    assert client.get_model_metadata("pair", as_json=True) == {
        "name": "pair",
        "versions": ["7"],
        "platform": "onnxruntime_onnx",
        "inputs": [{"name": "x"} | port],
        "outputs": [{"name": "relu"} | port, {"name": "half"} | port | {"datatype": "FP16"}],
    }
    port = {"data_type": "TYPE_FP32", "dims": ["3"]}
    assert client.get_model_config("pair", as_json=True)["config"] == {
        "name": "pair",
        "platform": "onnxruntime_onnx",
        "max_batch_size": 64,
        "input": [{"name": "x"} | port],
        "output": [{"name": "relu"} | port, {"name": "half"} | port | {"data_type": "TYPE_FP16"}],
    }
    config = client.get_model_config("whole").config
    assert (config.max_batch_size, config.input[0].dims) == (0, [2, 3])


def inference():
    result = client.infer("pair", [tensor(X)], request_id="a1", priority=2, parameters={"k": "v"})
    np.testing.assert_array_equal(result.as_numpy("relu"), np.maximum(X, 0), strict=True)
    np.testing.assert_array_equal(result.as_numpy("half"), X.astype(np.float16), strict=True)
    assert (result.get_response().id, result.get_response().model_version) == ("a1", "7")

    results = queue.SimpleQueue()
    outputs = [triton.InferRequestedOutput("half")]
    client.async_infer("pair", [tensor(X)], lambda result, error: results.put(result), "7", outputs)
    result = results.get()
    assert result.as_numpy("relu") is None
    np.testing.assert_array_equal(result.as_numpy("half"), X)

    result = client.infer("scaled", [tensor(X[0, :2]), tensor(np.float32([3]), "by")])
    assert result.as_numpy("y").tolist() == [-3, 15]


def best(model, x):
    top = [triton.InferRequestedOutput("y", class_count=2)]
    return client.infer(model, [tensor(x)], outputs=top).as_numpy("y").tolist()


def classification():
    top = [triton.InferRequestedOutput("relu", class_count=2)]
    assert client.infer("pair", [tensor(X)], outputs=top).as_numpy("relu").tolist() == [
        [b"5.000000:1", b"2.000000:2"],
        [b"4.000000:0", b"0.500000:2"],
    ]
    top = [triton.InferRequestedOutput("y", class_count=100)]
    classes = client.infer("whole", [tensor(X)], outputs=top).as_numpy("y")
    assert [int(text.split(b":")[1]) for text in classes] == [1, 3, 2, 5, 0, 4]
    assert client.get_model_config("vector").config.max_batch_size == 0
    assert best("vector", np.float32([1, 4, 3, 2])) == [b"4.000000:1", b"3.000000:2"]


def request(raw=(), **fields):
    given = {"name": "x", "datatype": "FP32", "shape": [1, 3]} | fields
    return service_pb2.ModelInferRequest(model_name="pair", inputs=[given], raw_input_contents=raw)


def typed_contents():
    for datatype, field in [("FP32", "fp32_contents"), ("UINT8", "uint_contents")]:
        reply = stub.ModelInfer(request(datatype=datatype, contents={field: [1, 2, 255]}))
        assert reply.raw_output_contents[0] == np.float32([1, 2, 255]).tobytes()


def refusals():
    refused("NOT_FOUND", '"pair"', client.infer, "unknown", [tensor(X)])
    refused("NOT_FOUND", "version 7", client.get_model_metadata, "pair", "1")
    refused("UNIMPLEMENTED", "", client.get_trace_settings)
    refused("UNIMPLEMENTED", "--model-control", client.load_model, "pair")
    refused("UNIMPLEMENTED", "--model-control", client.unload_model, "pair")
    wrong = "INVALID_ARGUMENT"
    refused(wrong, "cut short", client.get_model_config, "pair", "8")
    refused(wrong, '"FP64"', client.infer, "pair", [tensor(X.astype(np.float64))])
    refused(wrong, "given twice", client.infer, "pair", [tensor(X), tensor(X)])
    shared = [tensor(X).set_shared_memory("r", 24)]
    refused("UNIMPLEMENTED", "--shared-memory", client.infer, "pair", shared)
    other = [triton.InferRequestedOutput("y")]
    refused(wrong, 'no output "y"', client.infer, "pair", [tensor(X)], outputs=other)
    for reason, message in {
        "has 11 bytes": request([bytes(11)]),
        "has 2 entries": request([bytes(12)] * 2),
        "give one": request([bytes(12)], contents={"fp32_contents": [1, 2, 3]}),
        "has 2 numbers": request(contents={"fp32_contents": [1, 2]}),
        "has 256": request(datatype="UINT8", contents={"uint_contents": [1, 2, 256]}),
        "only in raw": request(datatype="FP16"),
        "negative": request([bytes(12)], shape=[-1, 3]),
    }.items():
        refused(wrong, reason, stub.ModelInfer, message)


def token():
    assert client.is_server_live()
    assert client.is_server_ready()
    refused("UNAUTHENTICATED", "", client.get_server_metadata)
    refused("UNAUTHENTICATED", "", client.get_model_repository_index)
    refused("UNAUTHENTICATED", "", client.unload_model, "pair")
    for call in [client.is_model_ready, client.get_model_metadata, client.get_model_config]:
        refused("UNAUTHENTICATED", "", call, "pair")
    refused("UNAUTHENTICATED", "", client.infer, "pair", [tensor(X)])
    assert client.infer("pair", [tensor(X)], headers=TOKEN).as_numpy("relu").shape == (2, 3)


def named():
    infer = functools.partial(client.infer, request_id="order-7", priority=1)
    refused("INVALID_ARGUMENT", "has shape", infer, "pair", [tensor(X[:, :2])])


def draining():
    assert client.is_server_live()
    assert not client.is_server_ready()
    refused("UNAVAILABLE", "shutting down", client.infer, "pair", [tensor(X)])


def configured():
    """For the models of test_configs.py."""
    x = np.float32([[1, 3, 2, 0]])
    assert best("labelled", x) == [[b"3.000000:1:bee", b"2.000000:2"]]
    assert best("whole", x) == [b"3.000000:1", b"2.000000:2"]
    assert best("listed", x) == [[b"3.000000:1:bee", "2.000000:2:\u732b".encode()]]
    assert best("hub", x) == [[b"3.000000:1:b: c", b"2.000000:2"]]
    assert client.get_model_config("whole").config.max_batch_size == 0
    config = client.get_model_config("everything").config
    assert (config.platform, config.max_batch_size) == ("onnxruntime_onnx", 8)
    assert config.input[0].format == config.input[0].FORMAT_NCHW
    assert config.parameters["team"].string_value == "vision"
    assert client.get_model_metadata("all").versions == ["1", "2", "3"]
    reply = client.infer("all", [tensor(x)], "2")
    assert (reply.get_response().model_version, reply.as_numpy("y")[0, 0]) == ("2", 2)


def pictures():
    """For the models of test_pictures.py. The picture is two red pixels."""
    red = bytes.fromhex(
        "89504e470d0a1a0a0000000d49484452000000020000000108020000007b40e8dd000000"
        "0d49444154789c63f8cfc000440008fe01ffc69e79f70000000049454e44ae426082"
    )
    for shape in [(2,), (2, 1)]:
        given = tensor(np.array([red, red], object).reshape(shape))
        result = client.infer("letterbox", [given])
        assert result.as_numpy("y")[:, :, 10, 10].round(3).tolist() == [[0, 0, 255]] * 2
        assert result.as_numpy("x.letterbox").tolist() == [[12, 0, 4]] * 2
    typed = {"name": "x", "datatype": "BYTES", "shape": [1], "contents": {"bytes_contents": [red]}}
    reply = stub.ModelInfer(service_pb2.ModelInferRequest(model_name="letterbox", inputs=[typed]))
    assert reply.outputs[0].shape == [1, 3, 20, 24]
    bare = service_pb2.ModelInferRequest(
        model_name="letterbox", inputs=[typed | {"contents": {}}], raw_input_contents=[red]
    )
    refused("INVALID_ARGUMENT", "lack their lengths", stub.ModelInfer, bare)


def old_labels():
    assert best("m", np.float32([[1, 0, 0, 0]]))[0][0].endswith(b":0:old")


def queued():
    """No call can begin within a microsecond."""
    x = [tensor(np.float32([[1, 2, 3, 4]]))]
    refused("DEADLINE_EXCEEDED", "queue timeout", client.infer, "patient", x, timeout=1)
    refused("DEADLINE_EXCEEDED", "queue timeout", client.infer, "patient", x, priority=3)
    client.infer("patient", x, priority=9)
    client.infer("patient", x, priority=1, timeout=1)


def index():
    return [
        (row.name, row.version, row.state, row.reason[:21])
        for row in client.get_model_repository_index().models
    ]


def control():
    """For a server that began with `a` alone, of a, b and broken."""
    unloaded = ("", "UNAVAILABLE", "unloaded")
    assert index() == [("a", "1", "READY", ""), ("b", *unloaded), ("broken", *unloaded)]
    client.load_model("b")
    client.unload_model("a")
    wrong = "INVALID_ARGUMENT"
    refused(wrong, "cut short", client.load_model, "broken")
    assert index() == [
        ("b", "1", "READY", ""),
        ("broken", "1", "UNAVAILABLE", "the file is cut short"),
        ("a", *unloaded),
    ]
    assert client.is_server_ready()
    refused("NOT_FOUND", '"c"', client.load_model, "c")
    refused("NOT_FOUND", '".."', client.load_model, "..")
    refused("NOT_FOUND", '"c"', client.unload_model, "c")
    refused(wrong, "not a path", client.load_model, "../models/a")
    refused(wrong, '"config"', client.load_model, "a", config="{}")
    refused(wrong, "--models alone", client.load_model, "a", config="{}", files={"file:1/m": b"x"})
    assert not client.is_model_ready("a")


def statistics():
    """After calls of 1 and 3 samples to m, and a wrong one."""
    (stats,) = client.get_inference_statistics("m").model_stats
    assert (stats.version, stats.inference_count, stats.execution_count) == ("1", 4, 2)
    calls = stats.inference_stats
    assert (calls.success.count, calls.fail.count, calls.compute_infer.count) == (2, 1, 2)
    assert 0 < calls.compute_infer.ns < calls.success.ns
    assert [batch.batch_size for batch in stats.batch_stats] == [1, 3]
    assert abs(stats.last_inference / 1000 - time.time()) < 600
    assert [one.name for one in client.get_inference_statistics().model_stats] == ["m", "other"]
    refused("NOT_FOUND", "version 1", client.get_inference_statistics, "m", "2")


globals()[CHECK]()
