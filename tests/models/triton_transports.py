"""Checks of HTTP, streams and shared memory that test_transports.py runs with the real
tritonclient: triton_transports.py CHECK GRPC_ADDRESS HTTP_ADDRESS"""

import os
import queue
import sys

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

CHECK, GRPC, HTTP = sys.argv[1:]
CLIENTS = {
    tritonclient.grpc: tritonclient.grpc.InferenceServerClient(GRPC),
    tritonclient.http: tritonclient.http.InferenceServerClient(HTTP, concurrency=4),
}
LONG = "\u9752" * 50
X = np.float32([[-1, 5, 2], [4, -3, 0.5]])


def tensor(api, array, name="x", **options):
    given = api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, **options)


def refused(reason, call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except InferenceServerException as error:
        message = error.message()
    else:
        raise AssertionError(f"no refusal for {reason}")
    assert reason in message, message


def http_metadata():
    client = CLIENTS[tritonclient.http]
    assert client.is_server_live()
    assert client.is_server_ready()
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    asked = [("pair", ""), ("pair", "7"), ("pair", "1"), ("unknown", "")]
    assert [client.is_model_ready(*one) for one in asked] == [True, True, False, False]
    assert client.get_model_metadata("pair", "7")["inputs"] == [
        {"name": "x", "datatype": "FP32", "shape": [-1, 3]}
    ]
    config = client.get_model_config("pair")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (64, [3])
    assert config["input"][0]["format"] == "FORMAT_NONE"
    client.unload_model("pair")
    states = {row["name"]: row["state"] for row in client.get_model_repository_index()}
    assert (states["pair"], states["open"]) == ("UNAVAILABLE", "READY")
    client.load_model("pair")
    refused('"config"', client.load_model, "pair", config="{}")
    client.infer("pair", [tensor(tritonclient.http, X)])
    (stats,) = client.get_inference_statistics("pair")["model_stats"]
    assert stats["inference_count"] >= 2
    assert len(client.get_inference_statistics()["model_stats"]) > 1


def http_inference():
    api = tritonclient.http
    client = CLIENTS[api]
    for binary in [True, False]:
        for packing in [None, "gzip", "deflate"]:
            outputs = [api.InferRequestedOutput("half", binary), api.InferRequestedOutput("relu")]
            result = client.infer(
                "pair",
                [tensor(api, X, binary_data=binary)],
                "7",
                outputs,
                request_id='a"1\n',
                request_compression_algorithm=packing,
                response_compression_algorithm=packing,
            )
            np.testing.assert_array_equal(result.as_numpy("relu"), np.maximum(X, 0), strict=True)
            np.testing.assert_array_equal(result.as_numpy("half"), np.float16(X), strict=True)
            assert result.get_response()["id"] == 'a"1\n'
        top = [api.InferRequestedOutput("relu", binary, class_count=1)]
        classes = client.infer("pair", [tensor(api, X)], outputs=top).as_numpy("relu")
        assert classes.astype(str).tolist() == [["5.000000:1"], ["4.000000:0"]]
    large = np.random.default_rng(0).normal(size=(1, 1 << 20)).astype(np.float32)
    for call in [client.async_infer("open", [tensor(api, large)]) for _ in range(4)]:
        np.testing.assert_array_equal(call.get_result().as_numpy("y"), -large)
    refused("has shape", client.infer, "pair", [tensor(api, X[:, :2])])
    refused('"pair"', client.infer, "unknown", [tensor(api, large)])


def stream():
    """Every fifth call is bad, and the shapes make some far slower than those after them."""
    api = tritonclient.grpc
    client = CLIENTS[api]
    replies = queue.SimpleQueue()
    client.start_stream(lambda result, error: replies.put((result, error)))
    sent = [np.full((1, 300_000 + i if i % 50 == 1 else 3), i, np.float32) for i in range(400)]
    for i, x in enumerate(sent):
        client.async_stream_infer(
            "open" if i % 5 else "lost", [tensor(api, x)], request_id=f"{i}{LONG}"
        )
    client.stop_stream()
    for i, x in enumerate(sent):
        result, error = replies.get_nowait()
        if i % 5 == 0:
            assert '"lost"' in error.message()
            continue
        assert result.get_response().id == f"{i}{LONG}"
        assert result.get_response().parameters["triton_final_response"].bool_param
        np.testing.assert_array_equal(result.as_numpy("y"), -x)
    assert replies.empty()


def shared():
    for api, client in CLIENTS.items():
        share(api, client, f"/convserve-test-{os.getpid()}")


def share(api, client, key):
    register = client.register_system_shared_memory
    client.unregister_system_shared_memory()
    client.unregister_cuda_shared_memory()
    handle = shared_memory.create_shared_memory_region(key, key, 128)

    def infer(size=24, offset=0, room=24, model="open", region="r"):
        x = api.InferInput("x", [2, 3], "FP32").set_shared_memory(region, size, offset)
        y = api.InferRequestedOutput("y")
        y.set_shared_memory("r", room, 32)
        client.infer(model, [x], outputs=[y])

    try:
        shared_memory.set_shared_memory_region(handle, [X], offset=8)
        register("r", key, 64, 8)
        assert key in str(client.get_system_shared_memory_status("r"))
        infer()
        written = shared_memory.get_contents_as_numpy(handle, np.float32, [24]).copy()
        assert written.tolist() == [0, 0, *X.flat, 0, 0, *(-X).flat, *[0] * 8]
        refused("whole numbers", infer, model="integers")
        refused("already registered", register, "r", key, 8)
        refused("has 128 bytes", register, "s", key, 121, 8)
        refused("has 128 bytes", register, "s", key, 16, 2**64 - 8)
        refused("cannot be opened", register, "s", key + "-absent", 8)
        for path in [f"/dev/shm{key}", f"..{key}", f"/{key}", "..", "", key + "\0"]:
            refused("not a path", register, "s", path, 8)
        refused('no region "s"', infer, region="s")
        refused("from offset 48", infer, offset=48)
        refused("does not match", infer, size=20)
        refused("20 bytes of shared memory", infer, room=20)
        os.truncate(f"/dev/shm{key}", 40)
        refused("has 40 bytes", infer)
        assert os.path.getsize(f"/dev/shm{key}") == 40
        os.truncate(f"/dev/shm{key}", 128)
        infer()
    finally:
        shared_memory.destroy_shared_memory_region(handle)
    refused("has been removed", infer)
    client.unregister_system_shared_memory("r")
    refused('no region "r"', infer)


def unregistered_in_flight():
    """The server waits two seconds for a batch to fill, so the call is in its queue."""
    api = tritonclient.grpc
    client = CLIENTS[api]
    key = f"/convserve-test-{os.getpid()}"
    handle = shared_memory.create_shared_memory_region(key, key, 24)
    try:
        client.register_system_shared_memory("r", key, 24)
        y = api.InferRequestedOutput("y")
        y.set_shared_memory("r", 24)
        errors = queue.SimpleQueue()
        client.async_infer(
            "open", [tensor(api, X)], lambda result, error: errors.put(error), outputs=[y]
        )
        client.unregister_system_shared_memory("r")
        assert '"r"' in errors.get().message()
        assert not shared_memory.get_contents_as_numpy(handle, np.float32, [6]).any()
    finally:
        shared_memory.destroy_shared_memory_region(handle)


globals()[CHECK]()
