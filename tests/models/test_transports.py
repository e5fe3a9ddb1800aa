"""tritonclient over HTTP, on a stream, and with shared memory."""

import pytest

from .folders import PAIR, triton


@pytest.fixture(scope="module")
def models(kit):
    return {
        "pair/7/model": PAIR,
        "open": kit.model("(float[N,C] x) => (float[N,C] y) { y = Neg(x) }"),
        "integers": kit.model("(int32[N,3] x) => (int32[N,3] y) { y = Neg(x) }"),
    }


FLAGS = "--http-listen", "127.0.0.1:0", "--shared-memory", "--model-control"


@pytest.fixture(scope="module")
def server(serve, models):
    return serve(models, *FLAGS).server


@pytest.mark.parametrize("name", ["http_metadata", "http_inference", "stream", "shared"])
def test_tritonclient(server, name):
    triton(name, server, "triton_transports.py")


def test_a_stream_is_slowed_and_not_stuck_when_memory_is_short(serve, models):
    server = serve(models, *FLAGS, "--memory-limit", "12MiB").server
    triton("stream", server, "triton_transports.py")


def test_nothing_is_written_to_a_region_that_is_unregistered_during_the_call(serve, models):
    server = serve(models, *FLAGS, "--max-batch-delay", "2s").server
    triton("unregistered_in_flight", server, "triton_transports.py")
