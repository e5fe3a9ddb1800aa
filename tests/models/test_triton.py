"""The Open Inference Protocol, through tritonclient in the environment of its own that
scripts/install-python makes."""

import queue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from .folders import PAIR, scrape
from .folders import triton as check

SERVICE = "inference.GRPCInferenceService"


@pytest.fixture(scope="module")
def models(kit):
    return {
        "pair/7/model": PAIR,
        "whole": kit.model("(float[2,3] x) => (float[1,6] y) { y = Flatten<axis=0>(x) }"),
        "vector": kit.model("(float[4] x) => (float[4] y) { y = Relu(x) }"),
        "scaled": kit.model("(float[2] x, float by) => (float[2] y) { y = Mul(x, by) }"),
        "pair/8/model": b"\x3a\x7f",
    }


@pytest.fixture(scope="module")
def server(serve, models):
    return serve(models).server


@pytest.mark.parametrize(
    "name", ["metadata", "inference", "classification", "typed_contents", "refusals"]
)
def test_tritonclient(server, name):
    check(name, server)


def test_a_failure_is_logged_with_its_model_and_the_callers_id(server):
    check("named", server)
    server.wait_for_log(
        'caller_id="order-7" op="model_infer" model="pair" version="7" .*INVALID_ARGUMENT'
    )


def test_calls_need_the_token_and_are_counted(serve, models, tmp_path):
    (tmp_path / "token").write_text("secret")
    server = serve(models, "--token-file", tmp_path / "token").server
    check("token", server)
    lines = scrape(server).lower().splitlines()
    for code in ["ok", "unauthenticated"]:
        assert f'convserve_requests_total{{code="{code}",op="model_infer"}} 1' in lines
    assert 'convserve_batch_size_count{op="model_infer"} 1' in lines


def test_a_draining_server_is_live_but_not_ready(serve, models):
    server = serve(models).server
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(server.address) as channel:
        held = channel.stream_unary(f"/{SERVICE}/ServerMetadata").future(iter(requests.get, None))
        try:
            while 'convserve_memory_bytes{pool="receive"} 0' in scrape(server).splitlines():
                assert not held.done()
            server.process.terminate()
            server.wait_for_log("draining 1 calls")
            check("draining", server)
        finally:
            requests.put(b"")
            requests.put(None)
        assert b"convserve" in held.result()
    server.process.wait()


def test_health_and_reflection_know_the_service(server):
    with grpc.insecure_channel(server.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=SERVICE)
        )
        assert reply.status == reply.SERVING
        database = ProtoReflectionDescriptorDatabase(channel)
        assert SERVICE in database.get_services()
        methods = database.FindFileContainingSymbol(SERVICE).service[0].method
        assert "ModelInfer" in [method.name for method in methods]
