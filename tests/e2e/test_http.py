"""The HTTP API, byte by byte. tests/models/test_transports.py has Triton's own client."""

import base64
import contextlib
import gzip
import http.client
import io
import json
import select
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from ..conftest import PATIENCE_SECONDS
from ..models.conftest import Onnx
from ..models.folders import COLOURS, eventually, metric, put

INFER = "/v2/models/negate/infer"
CLASSIFY = "/v1/models/colours/classify"
LIMIT = 8 << 20


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    files = COLOURS | {
        "negate.onnx": Onnx.model("(float[N,C] x) => (float[N,C] y) { y = Neg(x) }"),
        "long.onnx": Onnx.model("(int64[N] x) => (int64[N] y) { y = Identity(x) }"),
        "colours/labels.txt": 'red\n"green"\n\u9752\n',
    }
    folder = put(tmp_path_factory.mktemp("models"), files)
    return "--models", folder, "--http-listen", "127.0.0.1:0", "--memory-limit", 8 * LIMIT


@pytest.fixture(scope="module")
def server(start_module_server, flags):
    started = start_module_server(*flags)
    yield started
    assert started.stop() == 0, started.log()


def ask(server, path, body=None, headers=None, tls=None):
    """The status and the JSON of the response."""
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    connection = kind(server.http_address, **({"context": tls} if tls else {}))
    with contextlib.closing(connection):
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def connect(server, text=""):
    host, port = server.http_address.split(":")
    opened = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    opened.sendall(text.replace("\n", "\r\n").encode())
    return opened


def receive(opened):
    response = http.client.HTTPResponse(opened)
    response.begin()
    return response.status, response.read()


def call(**fields):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]} | fields]}


def binary(count):
    """The headers and the body of a call with that many ones."""
    given = call(shape=[1, count], parameters={"binary_data_size": 4 * count})
    del given["inputs"][0]["data"]
    text = json.dumps(given | {"parameters": {"binary_data_output": True}}).encode()
    body = text + np.ones(count, np.float32).tobytes()
    return (
        f"POST {INFER} HTTP/1.1\nContent-Length: {len(body)}\n"
        f"Inference-Header-Content-Length: {len(text)}\n\n"
    ), body


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (9, 7), colour).save(file, "PNG")
    return file.getvalue()


def test_a_picture_gets_its_classes(server):
    status, reply = ask(server, CLASSIFY + "?x&top=2", picture((0, 255, 51)))
    scores = np.exp([0, 1, 0.2]) / np.exp([0, 1, 0.2]).sum()
    assert status == 200
    assert reply == {
        "classes": [
            {"index": 1, "label": '"green"', "score": pytest.approx(scores[1])},
            {"index": 2, "label": "\u9752", "score": pytest.approx(scores[2])},
        ]
    }
    text = base64.b64encode(picture("red")).decode()
    _, reply = ask(
        server, "/v2/models/colours/infer", call(datatype="BYTES", shape=[1], data=[text])
    )
    assert reply["outputs"][0]["data"] == pytest.approx([1, 0, 0])


def test_numbers_come_back_exactly(server):
    numbers = [1e-45, 0.1, 3.4028235e38, 0, "NaN", "Infinity"]
    text = "\ufeff" + json.dumps(call(shape=[2, 3], data=[numbers[:3], numbers[3:]]), indent=1)
    _, reply = ask(server, "/v2/models/%6eegate/versions/1/infer", text.encode())
    assert str(reply["outputs"][0]["data"]) == str(
        [-1e-45, -0.1, -3.4028235e38, -0.0, "NaN", "-Infinity"]
    )
    numbers = [2**63 - 1, -(2**53) - 1, 1.0]
    _, reply = ask(server, "/v2/models/long/infer", call(datatype="INT64", shape=[3], data=numbers))
    assert reply["outputs"] == [{"name": "y", "datatype": "INT64", "shape": [3], "data": numbers}]


def test_a_body_may_come_in_chunks_and_in_several_gzip_members(server):
    text = json.dumps(call()).encode()
    chunks = iter([gzip.compress(text[:9]), gzip.compress(text[9:])])
    _, reply = ask(server, INFER, chunks, {"Content-Encoding": "GZIP"})
    assert reply["outputs"][0]["data"] == [-1, -2]


GZIP = {"Content-Encoding": "gzip"}
SPLIT = "Inference-Header-Content-Length"
REFUSALS = [
    (404, 'no path "/v3"', "/v3"),
    (404, '"negate"', "/v2/models/absent/infer", call()),
    (400, "not UTF-8", "/v2/models/%ff"),
    (405, "takes POST", CLASSIFY),
    (405, "takes GET", "/v2/health/live", b""),
    (400, "bare NaN", INFER, call(data=[1, float("nan")])),
    (501, "--model-control", "/v2/repository/models/negate/load", b""),
    (501, "--shared-memory", "/v2/systemsharedmemory/status"),
    (400, "--data-binary", CLASSIFY, b""),
    (400, "is a form", CLASSIFY, b"--boundary"),
    (400, "JPEG", CLASSIFY, b"photo.jpg"),
    (400, 'top is "0"', CLASSIFY + "?top=0", picture("red")),
    (400, "not valid JSON", INFER, b"{"),
    (400, "nested 32 deep", INFER, b"[" * 9999 + b"]" * 9999),
    (400, "the body is a list", INFER, b"[]"),
    (400, "over 16384 values", INFER, {"inputs": [{}] * 20_000}),
    (400, "inputs twice", INFER, b'{"inputs": [], "inputs": [{}]}'),
    (400, 'inputs[0].shape[1] is "2.5"', INFER, call(shape=[1, 2.5])),
    (400, "has 3 numbers", INFER, call(data=[1, 2, 3])),
    (400, "nested as its shape", INFER, call(data=[[1], [2]])),
    (400, 'data is "null"', INFER, call(data=[1, None])),
    (400, "has 256", INFER, call(datatype="UINT8", data=[1, 256])),
    (400, "just one of", INFER, call(parameters={"binary_data_size": 8})),
    (400, "belong to no input", INFER, b"{}more", {SPLIT: "2"}),
    (400, "from 1 to 2", INFER, b"{}", {SPLIT: "3"}),
    (400, "as binary data", INFER, b" " * (LIMIT // 8 + 1)),
    (400, "cut short", INFER, gzip.compress(b"{}")[:-3], GZIP),
    (413, "inflates to over", INFER, gzip.compress(bytes(LIMIT + 1)), GZIP),
    (413, "the limit is 8", INFER, bytes(LIMIT + 1)),
    (413, "the limit", INFER, [bytes(LIMIT), b"0"]),
    (415, "gzip or deflate", INFER, b"{}", {"Content-Encoding": "br"}),
    (431, "headers take over", INFER, b"{}", {"Long": "x" * 20_000}),
    (400, "can only be chunked", INFER, b"{}", {"Transfer-Encoding": "gzip"}),
]


@pytest.mark.parametrize("row", REFUSALS, ids=lambda row: row[1])
def test_a_refusal_is_json_with_its_status_and_cause(server, row):
    status, reply = ask(server, *row[2:])
    assert (status, row[1] in reply["error"]) == (row[0], True), reply


def test_requests_may_follow_each_other_unanswered_and_garbage_ends_them(server):
    with connect(server, "GET /v2 HTTP/1.1\n\nHEAD /v2 HTTP/1.1\n\n\x16\x03\n\n") as opened:
        text = opened.makefile("rb").read()
    assert [part[:3] for part in text.split(b"HTTP/1.1 ")[1:]] == [b"200", b"200", b"400"]
    assert text.count(b'"extensions"') == 1


def test_a_body_is_asked_for_only_once_it_is_admitted(server):
    head = f"POST {INFER} HTTP/1.1\nExpect: 100-continue\nContent-Length: %d\n\n"
    with connect(server, head % 2) as opened:
        assert opened.recv(12) == b"HTTP/1.1 100"
    with connect(server, head % (LIMIT + 1)) as opened:
        assert opened.recv(12) == b"HTTP/1.1 413"


def test_calls_beyond_the_memory_wait_their_turn(server):
    head, body = binary(1 << 20)

    def one(_):
        with connect(server, head) as opened:
            opened.sendall(body)
            status, reply = receive(opened)
        return status, reply.endswith(np.full(1 << 20, -1, np.float32).tobytes())

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(one, range(16))) == {(200, True)}
    eventually(lambda: metric(server, "convserve_memory_bytes", pool="tensors") == 0)


def test_senders_that_stop_lose_their_memory_to_those_that_wait(server):
    head, body = binary(LIMIT // 4 - 100)
    with connect(server, head) as first, connect(server, head) as second:
        eventually(lambda: metric(server, "convserve_memory_bytes", pool="receive") > LIMIT)
        with connect(server, head) as good:
            good.sendall(body)
            assert receive(good)[0] == 200
        status, reply = receive(select.select([first, second], [], [], PATIENCE_SECONDS)[0][0])
    assert (status, b"came at under" in reply) == (429, True)


@pytest.mark.parametrize("farewell", [b"", b"as TLS sends"])
def test_a_caller_that_hangs_up_is_not_served(start_server, flags, farewell):
    server = start_server(*flags, "--max-batch-delay", "1h")
    head, body = binary(4)
    with connect(server, head) as opened:
        opened.sendall(body)
        eventually(lambda: metric(server, "convserve_memory_bytes", pool="tensors") > 0)
        opened.sendall(farewell)
        ask(server, "/v2")
    server.wait_for_log('op="model_infer" model="negate".* code="CANCELLED"')


def test_the_oldest_of_too_many_idle_connections_is_closed(start_server, flags):
    server = start_server(*flags, "--threads", 1)
    with contextlib.ExitStack() as stack:
        oldest = stack.enter_context(connect(server))
        for _ in range(1024):
            stack.enter_context(connect(server, "GET /v2 HT"))
        assert oldest.recv(1) == b""
        assert ask(server, "/v2/health/ready") == (200, {"ready": True})


def test_a_drain_answers_what_it_has_accepted(start_server, flags):
    server = start_server(*flags)
    head, body = binary(1000)
    with connect(server, head) as opened:
        eventually(lambda: metric(server, "convserve_memory_bytes", pool="receive") > 0)
        server.process.terminate()
        server.wait_for_log("draining 1 calls")
        assert ask(server, "/v2/health/ready") == (503, {"ready": False})
        assert ask(server, INFER, call())[0] == 503
        opened.sendall(body)
        assert receive(opened)[0] == 200
    assert server.process.wait() == 0


def test_tls_the_token_and_the_log_are_those_of_grpc(start_server, flags, pem, tmp_path):
    (tmp_path / "token").write_text("secret")
    server = start_server(
        *flags,
        *["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key"],
        *["--tls-client-ca", pem / "ca.pem", "--token-file", tmp_path / "token"],
    )

    def signed(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(pem / "ca.pem")
        if name:
            context.load_cert_chain(pem / f"{name}.pem", pem / f"{name}.key")
        return context

    for tls in [None, signed(None), signed("stranger")]:
        with pytest.raises((OSError, http.client.HTTPException)):
            ask(server, "/v2/health/live", tls=tls)
    tls = signed("client")
    assert ask(server, "/v2/health/live", tls=tls)[0] == 200
    trace = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    assert ask(server, INFER, call(), trace, tls)[0] == 401
    server.wait_for_log(f'trace_id="{"a" * 32}" op="model_infer" .*UNAUTHENTICATED')
    assert ask(server, INFER, call(), {"Authorization": "Bearer secret"}, tls)[0] == 200
    assert metric(server, "convserve_model_requests_total", model="negate", code="OK") == 1
