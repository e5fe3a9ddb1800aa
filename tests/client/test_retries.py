"""The size hint, and which failures the clients try again. The command stands for C++."""

import asyncio
import pickle
import socket

import numpy as np
import pytest
from grpc import StatusCode

import convserve
from convserve.v1 import convserve_pb2 as pb

OVERLOADED = (StatusCode.RESOURCE_EXHAUSTED, True)


@pytest.fixture(params=["python", "asyncio", "command"])
def call(request, cli, tmp_path):
    """call(address) returns the output as a list, or else the error's message."""

    async def asynchronous(address, timeout):
        async with convserve.AsyncClient(address) as client:
            return await client.activation([1], "relu", timeout=timeout)

    def python(address, timeout=None):
        try:
            if request.param == "asyncio":
                return asyncio.run(asynchronous(address, timeout)).tolist()
            with convserve.Client(address) as client:
                return client.activation([1], "relu", timeout=timeout).tolist()
        except convserve.Error as error:
            return str(error)

    def command(address, timeout=None):
        np.save(tmp_path / "x.npy", np.float32([1]))
        flags = ["--server", address] + ["--timeout", timeout] * (timeout is not None)
        result = cli("activation", "x.npy", "relu", "-o", "y.npy", *flags, check=False)
        if result.returncode == 0:
            return np.load(tmp_path / "y.npy").tolist()
        return result.stderr.removeprefix("convserve: ").removesuffix("\n")

    return command if request.param == "command" else python


def test_passing_failures_are_retried_with_a_size_hint(call, scripted):
    server = scripted(OVERLOADED, (StatusCode.UNAVAILABLE, False), (StatusCode.CANCELLED, False))
    assert call(server.address) == [7]
    assert len(server.calls) == 4
    for request, headers in server.calls:
        assert headers["convserve-request-bytes"] == str(len(request))
        assert "authorization" not in headers


@pytest.mark.parametrize(
    "code",
    [StatusCode.RESOURCE_EXHAUSTED, StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND],
    ids=lambda code: code.name,
)
def test_lasting_failures_are_not_retried(call, scripted, code):
    server = scripted((code, False))
    assert call(server.address) == "as scripted"
    assert len(server.calls) == 1


def test_retries_end_and_overload_outranks_absence(call, scripted, dead_address):
    server = scripted(*[OVERLOADED] * 99)
    assert call(f"{server.address},{dead_address}") == "as scripted"
    assert len(server.calls) == 6


def test_timeout_covers_retries(call, scripted):
    server = scripted(*[OVERLOADED] * 5)
    assert call(server.address, timeout=0.5) != [7]


def test_overloaded_server_is_passed_over(call, scripted):
    busy, idle = scripted(*[OVERLOADED] * 99), scripted()
    for _ in range(8):
        before = len(busy.calls)
        assert call(f"{busy.address}, {idle.address}") == [7]
        assert len(busy.calls) - before <= 1


def test_no_server(call, dead_address):
    message = call(dead_address)
    assert message.startswith(f"no server is available at {dead_address}: ")
    assert "\n" not in message


def test_port_that_never_answers(call):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert call(address, timeout=15).startswith(f"no server is available at {address}: ")


@pytest.mark.parametrize("form", ["{},", "http://{}"])
def test_malformed_address(call, dead_address, form):
    assert "expected HOST:PORT" in call(form.format(dead_address))


def test_unknown_id_is_resent_once_to_be_stored(client, scripted):
    handle = client.put(np.float32([3]))
    server = scripted(*[(StatusCode.NOT_FOUND, False)] * 2)
    with convserve.Client(server.address) as other, pytest.raises(convserve.Error) as failure:
        other.activation(handle, "relu")
    assert failure.value.code == StatusCode.NOT_FOUND
    first, second = (pb.ActivationRequest.FromString(sent).input for sent, _ in server.calls)
    assert first == pb.Tensor(id=handle.id)
    assert (second.id, second.store, second.data) == ("", True, np.float32(3).tobytes())
    assert all(h["convserve-request-bytes"] == str(len(sent)) for sent, h in server.calls)


def test_priority_is_sent_as_a_header(scripted, cli):
    server = scripted()
    with convserve.Client(server.address, priority="low") as client:
        client.activation([1], "relu")
        client.activation([1], "relu", priority="high")
        with pytest.raises(convserve.Error, match='expected "high", "normal" or "low"'):
            client.activation([1], "relu", priority=1)
    words = "activation", "random:1", "relu", "-o", "y.npy", "--server", server.address
    cli(*words, "--priority", "high")
    cli(*words)
    sent = [headers.get("convserve-priority") for _, headers in server.calls]
    assert sent == ["low", "high", "high", None]


def test_an_error_carries_the_id_that_the_server_logged(client, server):
    with pytest.raises(convserve.Error) as caught:
        client.run("absent", {})
    request_id = pickle.loads(pickle.dumps(caught.value)).request_id
    server.wait_for_log(f'request_id="{request_id}" op="run" model="absent"')
