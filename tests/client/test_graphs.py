"""Whole graphs: their inputs, outputs and constants, their batching, and their mistakes."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convserve
from convserve.v1 import convserve_pb2 as pb

RNG = np.random.default_rng(3)
WEIGHTS = [
    RNG.uniform(low, 1, shape).astype(np.float32)
    for low, shape in [(-1, (4, 4, 3, 3)), (-1, 4), (0.5, 4), (-1, (5, 4))]
]
X = RNG.standard_normal((3, 4, 6, 6)).astype(np.float32)


def network(weights=WEIGHTS, name="x"):
    kernel, mean, variance, matrix = weights
    g = convserve.Graph()
    x = g.input(name)
    features = g.batch_norm(g.conv2d(x, kernel, padding=1), mean, variance)
    features = g.activation(g.add(features, x), "relu")
    g.output("scores", g.softmax(g.linear(g.flatten(g.global_avg_pool2d(features)), matrix)))
    g.output("features", features)
    return g


def check(outputs, x):
    kernel, mean, variance, matrix = (weight.astype(float) for weight in WEIGHTS)
    patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    sums = np.einsum("nchwij,kcij->nhwk", patches, kernel)
    features = np.maximum(((sums - mean) / np.sqrt(variance + 1e-5)).transpose(0, 3, 1, 2) + x, 0)
    powers = np.exp(features.mean((2, 3)) @ matrix.T)
    assert list(outputs) == ["scores", "features"]
    np.testing.assert_allclose(outputs["features"], features, atol=2e-5)
    np.testing.assert_allclose(outputs["scores"], powers / powers.sum(1, keepdims=True), atol=1e-5)


def test_one_graph_takes_any_batch_and_size(client):
    graph = network()
    for x in X, X[:1], X[:0], X[:2, :, 1:, :4], X:
        check(client.run(graph, {"x": x}), x)


def test_asyncio(server):
    async def main():
        async with convserve.AsyncClient(server.address) as client:
            return await client.run(network(), {"x": X})

    check(asyncio.run(main()), X)


def test_stored_tensors_reach_a_server_that_lacks_them(client, start_server, scripted):
    graph = network([client.put(weight) for weight in WEIGHTS])
    with convserve.Client(start_server().address) as other:
        check(other.run(graph, {"x": X}), X)
        check(other.run(graph, {"x": client.put(X)}), X)

    forgetful = scripted(*[(grpc.StatusCode.NOT_FOUND, False)] * 4)
    with convserve.Client(forgetful.address) as other:
        for _ in range(2):
            with pytest.raises(convserve.Error):
                other.run(graph, {"x": X})
    sent = [pb.RunRequest.FromString(call).graph.constants.values() for call, _ in forgetful.calls]
    ids_and_stores = [(sum(bool(t.id) for t in ts), sum(t.store for t in ts)) for ts in sent]
    assert ids_and_stores == [(4, 0), (0, 4)] * 2


def test_stored_tensors_too_large_for_one_request_reach_it_too(client, start_server, monkeypatch):
    monkeypatch.setattr(convserve._call, "_RESEND_BYTES", 100)
    graph = network([client.put(weight) for weight in WEIGHTS])
    empty = start_server("--log-level", "debug")
    with convserve.Client(empty.address) as other:
        check(other.run(graph, {"x": X}), X)
    assert empty.stop() == 0
    assert 2 <= empty.log().count('code="NOT_FOUND"') <= len(WEIGHTS)


def test_many_stored_tensors_reach_it_one_at_a_time(client, start_server, monkeypatch):
    monkeypatch.setattr(convserve._call, "_RESEND_BYTES", 1)
    graph = convserve.Graph()
    total = graph.input("x")
    for number in range(30):
        total = graph.add(total, client.put(np.float32([number])))
    graph.output("y", total)
    with convserve.Client(start_server().address) as other:
        assert other.run(graph, {"x": [0.0]})["y"] == sum(range(30))


def test_equal_graphs_of_different_callers_batch_together(start_server):
    address = start_server("--max-batch", 6, "--max-batch-delay", "1h").address

    def call(rows):
        stats = []
        x = X[:rows] * rows
        with convserve.Client(address) as client:
            weights = [client.put(weight) for weight in WEIGHTS] if rows == 2 else WEIGHTS
            graph = network(weights, f"x{rows}")
            check(client.run(graph, {f"x{rows}": x}, timeout=60, on_stats=stats.append), x)
        return stats[0].batch_size

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(call, [1, 2, 3])) == [6] * 3


def test_graphs_that_differ_or_mix_samples_keep_their_own_answers(start_server):
    address = start_server("--max-batch-delay", "50ms").address
    with convserve.Client(address) as client, ThreadPoolExecutor(8) as threads:

        def call(i):
            g = convserve.Graph()
            scaled = g.multiply(g.input("x"), i % 2 + 1)
            g.output("y", g.softmax(scaled, 0 if i < 4 else 1))
            powers = np.exp((X + i) * (i % 2 + 1.0))
            expected = powers / powers.sum(0 if i < 4 else 1, keepdims=True)
            np.testing.assert_allclose(client.run(g, {"x": X + i})["y"], expected, atol=1e-5)

        list(threads.map(call, range(8)))


def test_outputs_may_repeat_be_inputs_or_be_constant(client):
    g = convserve.Graph()
    a, b = g.input("a"), g.input("größe")
    offset = np.float32([1, 2])
    g.output("a", g.subtract(b, a))
    g.output("same", a)
    g.output("again", a)
    g.output("constant", g.add(offset, 1))
    offset[:] = 0
    outputs = client.run(g, {"größe": [5, 7], "a": [1, 2]})
    expected = {"a": [4, 5], "same": [1, 2], "again": [1, 2], "constant": [2, 3]}
    assert {name: output.tolist() for name, output in outputs.items()} == expected

    g.output("later", g.multiply(a, b))
    assert client.run(g, {"a": [2], "größe": [3]})["later"].tolist() == [6]


def test_longest_graph(client):
    g = convserve.Graph()
    x = value = g.input("x")
    for _ in range(10_000):
        value = g.add(value, x)
    g.output("y", value)
    assert client.run(g, {"x": [1, -2]})["y"].tolist() == [10_001, -20_002]
    g.activation(value, "relu")
    with pytest.raises(convserve.Error, match="10001 nodes; the limit is 10000"):
        client.run(g, {"x": [1]})


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda c, g, x: g.input("x"), "already has an input named 'x'"),
        (lambda c, g, x: g.output("y", x), "already has an output named 'y'"),
        (lambda c, g, x: g.input(""), "an input's name is ''"),
        (lambda c, g, x: g.output("z", X), "expected a value of this graph, not a ndarray"),
        (lambda c, g, x: g.add(1, convserve.Graph().input("x")), "belongs to another graph"),
        (lambda c, g, x: g.concat(x, 1), "expected a list"),
        (lambda c, g, x: g.interpolate(x, 2, mode="cubic"), "nearest, bilinear"),
        (lambda c, g, x: g.max_pool2d(x, 1.5), "kernel_size is 1.5"),
        (lambda c, g, x: g.clone(x, timeout=1), "belong to Client.run"),
        (lambda c, g, x: c.clone(x), "only its graph's methods take it"),
        (lambda c, g, x: c.put(x), "only its graph's methods take it"),
        (lambda c, g, x: c.run(g, X), "expected a dict"),
        (lambda c, g, x: c.run(g, {"X": X}), r"inputs are \['x'\], not \['X'\]"),
        (lambda c, g, x: c.run(None, {"x": X}), "the model's name is None"),
    ],
)
def test_mistake_in_building_leaves_the_graph_whole(client, mistake, cause):
    graph = convserve.Graph()
    x = graph.input("x")
    graph.output("y", graph.add(x, 1))
    with pytest.raises(convserve.Error, match=cause):
        mistake(client, graph, x)
    assert client.run(graph, {"x": [1]})["y"].tolist() == [2]


def node(name, *inputs, **op):
    return {"name": name, "inputs": inputs, **(op or {"add": {}})}


def constant(*shape):
    return pb.Tensor(shape=shape, data=np.ones(shape, np.float32).tobytes())


GOOD = node("y", "x", "x")
WIDE = node("wide", "x", resize={"size": [12_000]})
# Nodes, other fields of the graph, and the cause. The input x is [1, 2, 3, 3]; the output is y.
BAD = {
    "cycle": ([node("y", "x", "a"), node("a", "y", "x")], {}, 'node "a" reads "y".*a cycle'),
    "loop": ([node("y", "x", "y")], {}, 'node "y" reads "y".*a cycle'),
    "unread_cycle": ([GOOD, node("a", "a", "x")], {}, 'node "a".*a cycle'),
    "dangling": ([node("y", "x", "z")], {}, 'node "y" reads "z", which is no input'),
    "dangling_output": ([node("a", "x", "x")], {}, 'output "y" is no input'),
    "two_nodes": ([GOOD, GOOD], {}, 'node 1 is named "y"'),
    "node_and_input": ([GOOD, node("x", "y", "y")], {}, 'node 1 is named "x"'),
    "constant_and_input": ([GOOD], {"x": constant(1)}, 'constant is named "x"'),
    "no_name": ([GOOD, node("", "x", "x")], {}, "node 1 has no name"),
    "no_op": ([{"name": "y", "inputs": ["x"]}], {}, 'node "y": it has no op'),
    "no_operands": ([node("y")], {}, 'node "y": it has no inputs'),
    "operands": ([node("y", "x")], {}, 'node "y": it has 1 inputs; expected 2'),
    "no_weight": ([node("y", "x", conv2d={})], {}, 'node "y": .*takes from 2 to 3'),
    "varying_weight": ([node("y", "x", "x", conv2d={})], {}, 'node "y": .*must be a constant'),
    "unread_constant": ([GOOD], {"w": constant(1)}, 'constant "w" is read by no node'),
    "short_constant": ([node("y", "x", "w")], {"w": {"shape": [3], "values": [1]}}, '"w"'),
    "broadcast": ([node("y", "x", "w")], {"w": constant(4)}, r'node "y": .*\[4\]'),
    "channels": ([node("y", "x", "w", conv2d={})], {"w": constant(1, 5, 1, 1)}, 'node "y": .*5'),
    "linear": ([node("y", "x", "w", linear={})], {"w": constant(2, 4)}, r'node "y": .*\[2, 4\]'),
    "concat": ([node("y", "x", "w", concat={})], {"w": constant(1, 2, 3, 4)}, 'node "y": .*3, 4'),
    "reshape": ([node("y", "x", reshape={"shape": [0, 5]})], {}, 'node "y": .*18 elements'),
    "two_open_axes": ([node("y", "x", reshape={"shape": [-1, -1]})], {}, 'node "y": .*-1'),
    "axis": ([node("y", "x", softmax={"axis": -5})], {}, 'node "y": .*-5'),
    "rank": ([node("y", "x", reshape={"shape": [1] * 9})], {}, 'node "y": .*the limit is 8'),
    "scale": ([node("y", "x", resize={"scale_factor": [np.nan]})], {}, 'node "y": .*nan'),
    "output": ([WIDE, node("y", "wide", "wide")], {}, "the limit is 1 GiB"),
    "work": (
        [
            WIDE,
            node("sums", "wide", "w", conv2d={}),
            node("y", "sums", global_max_pool2d={}),
        ],
        {"w": constant(1, 2, 256, 256)},
        "multiply-adds; the limit",
    ),
    "intermediate": (
        [node("wide", "x", resize={"size": [400_000]}), node("y", "wide", global_max_pool2d={})],
        {},
        "limit",
    ),
}


@pytest.fixture(scope="module")
def send(server):
    """send(nodes, ...) runs a graph as a generated stub would."""

    def run(nodes, constants=None, outputs=("y",), inputs=("x",)):
        graph = pb.Graph(nodes=nodes, constants=constants, outputs=outputs)
        request = pb.RunRequest(graph=graph, inputs={i: constant(1, 2, 3, 3) for i in inputs})
        return pb.RunResponse.FromString(method(request.SerializeToString(), timeout=60))

    with grpc.insecure_channel(server.address) as channel:
        method = channel.unary_unary("/convserve.v1.ConvService/Run")
        yield run


def refusal(send, cause, *args, **keywords):
    with pytest.raises(grpc.RpcError) as failure:
        send(*args, **keywords)
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT, failure.value.details()
    assert re.search(cause, failure.value.details()), failure.value.details()


@pytest.mark.parametrize("name", BAD)
def test_bad_graph_is_refused(send, name):
    nodes, constants, cause = BAD[name]
    refusal(send, cause, nodes, constants)


def test_bad_inputs_and_outputs_are_refused(send):
    refusal(send, "outputs is empty", [GOOD], outputs=[])
    refusal(send, 'output "y" is listed twice', [GOOD], outputs=["y", "y"])
    refusal(send, 'input "z" is read by no node', [GOOD], inputs=["x", "z"])
    refusal(send, "the graph has no input", [GOOD], {"x": constant(1)}, inputs=[])


def test_nodes_may_come_in_any_order(send):
    reply = send([node("y", "a", "x"), node("a", "x", "x")])
    assert np.frombuffer(reply.outputs["y"].data, np.float32).tolist() == [3] * 18
