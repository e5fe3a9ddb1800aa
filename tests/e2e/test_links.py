"""Callers that are distant, slow, frozen or too many."""

import contextlib
import os
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from convserve.v1 import convserve_pb2 as pb
from relay import Relay
from target import ACTIVATION, MIB, Relu

OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
PAD = "/convserve.v1.ConvService/Pad"
# Two requests of the largest size fill the memory for requests, and 20 MiB that for tensors.
SMALL_BUDGET = "--memory-limit", "64MiB"
LARGEST_HINT = [("convserve-request-bytes", str(8 * MIB))]


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture(params=["tcp", "tls"])
def linked(request, start_plain, pem, stack):
    """A server, and link(*args), which opens a channel to it through Relay(*args)."""
    tls = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key"]
    plain = start_plain(*SMALL_BUDGET, *(tls if request.param == "tls" else []))

    def link(*args, **limits):
        relay = stack.enter_context(Relay(plain.server.address, *args, **limits))
        trust = grpc.ssl_channel_credentials((pem / "ca.pem").read_bytes())
        if request.param == "tcp":
            channel = stack.enter_context(grpc.insecure_channel(relay.address, OPTIONS))
        else:
            channel = stack.enter_context(grpc.secure_channel(relay.address, trust, OPTIONS))
        stack.callback(relay.cut)
        return channel

    yield plain, link
    stack.close()


def ones(channel, size):
    """Starts a call with a tiny request, whose reply is `size` bytes of 1."""
    one = pb.Tensor(dtype="DTYPE_UINT8", shape=[1, 1, 1], data=b"\1")
    request = pb.PadRequest(input=one, attributes={"right": size - 1, "value": 1})
    method = channel.unary_unary(PAD, response_deserializer=pb.PadResponse.FromString)
    return method.future(request.SerializeToString())


def test_distant_uploads_with_no_size_hint_are_all_answered(linked):
    _, link = linked
    relu = Relu(2 * MIB)
    with ThreadPoolExecutor(16) as threads:
        channels = [link(0.08) for _ in range(4)] * 4
        assert set(threads.map(lambda channel: relu.call(channel, False), channels)) == {"right"}


def test_a_slow_sender_keeps_its_place_and_a_frozen_one_loses_it(linked):
    plain, link = linked
    request = Relu(400_000).request
    slow = link(0.08, 400e3).unary_unary(ACTIVATION).future(request, metadata=LARGEST_HINT)
    plain.await_metric(8 * MIB, "convserve_memory_bytes", pool="receive")
    frozen = link(upload=50_000).unary_unary(ACTIVATION).future(request, metadata=LARGEST_HINT)
    plain.await_metric(16 * MIB, "convserve_memory_bytes", pool="receive")
    link().unary_unary(ACTIVATION)(request, metadata=LARGEST_HINT)
    plain.server.wait_for_log("the request came at under 16 KiB a second")
    assert plain.metric("convserve_stalled_calls_total") == 1
    assert len(pb.ActivationResponse.FromString(slow.result()).output.data) == 400_000
    assert not frozen.done()


def test_a_slow_reader_keeps_its_place_and_a_frozen_one_loses_it(linked):
    plain, link = linked
    slow = ones(link(0.08, 8e6), 9 * MIB)
    plain.await_metric(1, "convserve_requests_total", op="pad", code="OK")
    frozen = ones(link(download=MIB), 10 * MIB)
    plain.await_metric(2, "convserve_requests_total", op="pad", code="OK")
    assert ones(link(), 11 * MIB).result().output.data == b"\1" * (11 * MIB)
    assert slow.result().output.data == b"\1" * (9 * MIB)
    assert plain.metric("convserve_stalled_calls_total", pool="tensors") == 1
    assert not frozen.done()


def test_calls_that_arrive_past_the_memory_are_told_to_try_again(linked):
    plain, link = linked
    relu = Relu(7 * MIB)
    channels = [link(0.02) for _ in range(4)]
    for channel in channels * 3:
        assert relu.call(channel) == "right"  # These open the windows.
    holders = [link(0.02, 200e3).unary_unary(ACTIVATION) for _ in range(2)]
    held = [method.future(relu.request, metadata=LARGEST_HINT) for method in holders]
    plain.await_metric(16 * MIB, "convserve_memory_bytes", pool="receive")
    with ThreadPoolExecutor(96) as threads:
        outcomes = threads.map(relu.call, channels * 24)
        try:
            plain.server.wait_for_log("more requests have arrived than it has memory for")
        finally:
            for call in held:
                call.cancel()
        assert set(outcomes) == {"right", "RESOURCE_EXHAUSTED"}


def test_a_drain_delivers_a_reply_that_is_crossing_a_slow_link(linked):
    plain, link = linked
    call = ones(link(0.08, 10e6), 3 * MIB)
    plain.await_metric(1, "convserve_requests_total", op="pad", code="OK")
    assert plain.server.stop() == 0
    assert call.result().output.data == b"\1" * (3 * MIB)


def test_a_huge_health_check_is_cut_off_before_it_is_whole(start_plain, stack):
    plain = start_plain(*SMALL_BUDGET)
    relay = stack.enter_context(Relay(plain.server.address))
    channel = stack.enter_context(grpc.insecure_channel(relay.address, OPTIONS))
    error = channel.unary_unary("/grpc.health.v1.Health/Check").future(bytes(250 * MIB)).exception()
    assert "more requests have arrived than it has memory for" in error.details()
    assert plain.health_status() == "SERVING"


def test_it_raises_its_limit_on_descriptors_and_outlives_it(start_plain, stack):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    plain = start_plain()
    pid = plain.server.process.pid
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (hard, hard)

    room = len(os.listdir(f"/proc/{pid}/fd")) + 20
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (room, hard))
    host, port = plain.server.address.split(":")
    with contextlib.ExitStack() as burst:
        for _ in range(60):
            burst.enter_context(socket.create_connection((host, int(port))))
        plain.server.wait_for_log("new connections wait until others close")
    plain.check_a_good_call()


def test_a_hangup_signal_loses_nothing(start_plain):
    plain = start_plain()
    held = plain.hold([("convserve-request-bytes", "100")])
    plain.await_metric(100, "convserve_memory_bytes", pool="receive")
    plain.server.process.send_signal(signal.SIGHUP)
    plain.server.wait_for_log("SIGHUP")
    assert held.finish() == [0, 2]
    plain.check_a_good_call()
