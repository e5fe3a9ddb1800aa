"""Calls that bring large new graphs, which are compiled one at a time."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

import convserve


def test_a_crowd_of_new_graphs_keeps_its_answers_and_keeps_moving(start_server):
    server = start_server("--memory-limit", "64MiB")
    with convserve.Client(server.address) as client, ThreadPoolExecutor(24) as threads:
        weight = client.put(np.eye(512).reshape(512, 512, 1, 1))
        x = np.ones((1, 512, 16, 16), np.float32)

        def call(scale, timeout):
            graph = convserve.Graph()
            graph.output("y", graph.multiply(graph.conv2d(graph.input("x"), weight), scale))
            try:
                y = client.run(graph, {"x": x}, timeout=timeout)["y"]
            except convserve.Error as error:
                return error.code
            np.testing.assert_array_equal(y, x * scale)
            return grpc.StatusCode.OK

        codes = list(threads.map(call, range(2, 50), [60, 0.02] * 24))
        allowed = {"OK", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"}
        assert {code.name for code in codes} <= allowed
        assert grpc.StatusCode.OK in codes[::2]
        assert call(50, 60) == grpc.StatusCode.OK
    assert server.stop() == 0
