"""Seeded random graphs. Each matches ONNX Runtime, and if batched, gives each sample what it would
get alone."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

GRAPHS = 400


class Graph:
    """Grows from one input. Each tensor is known by its name, and has a shape for 2 samples and
    for 3, so that an op can be chosen which suits both."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        self.sample = [
            self.random.choice([1, 2, 3, 4, 6]) for _ in range(self.random.randint(1, 4))
        ]
        self.shapes = {"x": [[n, *self.sample] for n in (2, 3)]}
        self.last = "x"
        steps = [method for name, method in vars(Graph).items() if name.startswith("add_")]
        for _ in range(self.random.randint(2, 7)):
            x = self.random.choice([self.last] * 4 + list(self.shapes))
            self.last = self.random.choice(steps)(self, x, self.shapes[x][0]) or self.last

    def model(self, samples):
        """`samples` is the size of the batch axis, or its name."""
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [samples, *self.sample])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        nodes = [*self.nodes, helper.make_node("Identity", [self.last], ["y"])]
        graph = helper.make_graph(nodes, "random", [x], [y], self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])

    def node(self, op, *inputs, like=None, outputs=1, **attributes):
        """An input that is no name is a constant. `like` does to an array what the node does."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"c{len(self.constants)}")
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype("f") if array.dtype.kind == "f" else array
                self.constants.append(numpy_helper.from_array(array, names[-1]))
        results = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        if like:
            self.shapes[results[0]] = [list(like(np.zeros(s)).shape) for s in self.shapes[names[0]]]
        return results[0] if outputs == 1 else results

    def same(self, op, x, *others, **attributes):
        return self.node(op, x, *others, like=lambda array: array, **attributes)

    def axis(self, x):
        """Now and then the one that holds the samples."""
        two, three = self.shapes[x]
        weights = [5 if a == b else 1 for a, b in zip(two, three, strict=True)]
        return self.random.choices(range(len(two)), weights)[0]

    def partner(self, x):
        """A tensor or a constant that broadcasts to `x`."""
        if self.random.random() < 0.5:
            return self.random.choice([k for k, s in self.shapes.items() if s == self.shapes[x]])
        shape = [a if a == b else 1 for a, b in zip(*self.shapes[x], strict=True)]
        shape = [self.random.choice([size, 1]) for size in shape]
        return self.numbers.normal(size=shape[self.random.randint(0, len(shape)) :])

    def add_function(self, x, shape):
        return self.same(self.random.choice(["Abs", "Erf", "Neg", "Relu", "Sin", "Tanh"]), x)

    def add_arithmetic(self, x, shape):
        op = self.random.choice(["Add", "Max", "Min", "Mul", "Sub"])
        return self.same(op, x, self.partner(x))

    def add_selection(self, x, shape):
        chosen = self.node("Where", self.node("Less", x, 0.37), x, self.partner(x))
        self.shapes[chosen] = self.shapes[x]
        return chosen

    def add_transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.node("Transpose", x, perm=order, like=lambda array: array.transpose(order))

    def add_merge(self, x, shape):
        """Two axes become one, by shape arithmetic. Half of the time they are parted again."""
        if len(shape) < 2:
            return None
        axis = self.random.randrange(len(shape) - 1)
        sizes = self.node("Shape", x)
        front, back = self.node("Slice", sizes, [0], [axis]), self.node("Shape", x, start=axis + 2)
        merged = self.node(
            "Reshape",
            x,
            self.node("Concat", front, [-1], back, axis=0),
            like=lambda a: a.reshape(*a.shape[:axis], -1, *a.shape[axis + 2 :]),
        )
        if self.random.random() < 0.5:
            return merged
        step = self.random.choice([self.add_function, self.add_line, self.add_arithmetic])
        parted = self.node("Reshape", step(merged, self.shapes[merged][0]), sizes)
        self.shapes[parted] = self.shapes[x]
        return parted

    def add_unsqueeze(self, x, shape):
        axis = self.random.randint(0, len(shape))
        if len(shape) > 4:
            return None
        return self.node("Unsqueeze", x, [axis], like=lambda array: np.expand_dims(array, axis))

    def add_slice(self, x, shape):
        axis, step = self.axis(x), self.random.choice([1, 1, 2, -1])
        start, end = self.random.randrange(shape[axis]), 2**40 if step > 0 else -(2**40)
        part = (slice(None),) * axis + (slice(start, None, step),)
        return self.node("Slice", x, [start], [end], [axis], [step], like=lambda array: array[part])

    def add_concat(self, x, shape):
        axis, other = self.axis(x), self.add_function(x, shape)
        return self.node("Concat", x, other, axis=axis, like=lambda a: np.concatenate([a, a], axis))

    def add_tile(self, x, shape):
        repeats = np.ones(len(shape), int)
        repeats[self.axis(x)] = 2
        return self.node("Tile", x, repeats, like=lambda array: np.tile(array, repeats))

    def add_pad(self, x, shape):
        pads = np.zeros((len(shape), 2), int)
        pads[self.axis(x)] = self.random.randint(0, 2), 1
        mode = self.random.choice(["constant", "edge"])
        return self.node("Pad", x, pads.T.ravel(), mode=mode, like=lambda a: np.pad(a, pads))

    def add_gather(self, x, shape):
        axis = self.axis(x)
        indices = self.numbers.integers(-shape[axis], shape[axis], self.random.randint(1, 3))
        return self.node("Gather", x, indices, axis=axis, like=lambda a: a.take(indices, axis))

    def add_reduction(self, x, shape):
        op = self.random.choice(["ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"])
        axes = tuple({self.axis(x), self.axis(x)})
        keep = len(axes) == len(shape) or self.random.random() < 0.5
        return self.node(op, x, axes, keepdims=keep, like=lambda a: a.sum(axes, keepdims=keep))

    def add_line(self, x, shape):
        axis = self.axis(x)
        op = self.random.choice(["CumSum", "LogSoftmax", "Softmax"])
        return self.same(op, x, axis) if op == "CumSum" else self.same(op, x, axis=axis)

    def add_sorting(self, x, shape):
        axis = self.axis(x)
        count = self.random.randint(1, shape[axis])
        _, places = self.node("TopK", x, [count], axis=axis, outputs=2)
        return self.node(
            "GatherElements", x, places, axis=axis, like=lambda a: a.take(range(count), axis)
        )

    def add_layer_norm(self, x, shape):
        if shape[-1] != self.shapes[x][1][-1]:
            return None
        return self.same(
            "LayerNormalization", x, *self.numbers.normal(size=(2, shape[-1])), epsilon=0.5
        )

    def add_linear(self, x, shape):
        if shape[-1] != self.shapes[x][1][-1] or len(shape) < 2:
            return None
        weight = self.numbers.normal(size=(shape[-1], self.random.randint(1, 5)))
        return self.node("MatMul", x, weight, like=lambda array: array @ weight)

    def add_products(self, x, shape):
        if len(shape) < 2:
            return None
        other = self.node(
            "Transpose", x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        )
        return self.node("MatMul", x, other, like=lambda array: array @ array.mT)

    def add_convolution(self, x, shape):
        if len(shape) not in (3, 4) or shape[1] != self.shapes[x][1][1]:
            return None
        axes = len(shape) - 2
        weight = self.numbers.normal(size=(shape[1], shape[1], *[3] * axes)) / 3
        y = self.same("Conv", x, weight, pads=[1] * 2 * axes)
        return self.same("MaxPool", y, kernel_shape=[3] * axes, pads=[1] * 2 * axes)


def assert_near(actual, expected, name):
    bound = 2e-5 * max(np.abs(expected).max(), 1)
    np.testing.assert_allclose(actual, expected, 0, bound, err_msg=name, strict=True)


@pytest.mark.parametrize("samples", ["N", 1, 2])
def test_they_match_and_batches_are_as_their_samples(kit, serve, device, samples):
    seeds = range(GRAPHS if device == "cpu" else GRAPHS // 10)
    models = {str(seed): Graph(seed).model(samples) for seed in seeds}
    client = serve(models, device=device)
    batched = 0
    for listed in client.models():
        name, model = listed.name, models[listed.name]
        inputs = kit.inputs(model, N=3)
        try:
            expected = kit.run(model, inputs)["y"]
        except Exception:
            # An index that suits two samples need not suit one.
            assert samples == 1, name
            continue
        if expected.size == 0:
            assert "may be empty" in listed.error, name
            continue
        assert_near(client.run(name, inputs)["y"], expected, name)
        if listed.batched:
            batched += 1
            alone = [client.run(name, {"x": x[None]})["y"] for x in inputs["x"]]
            assert_near(np.concatenate(alone), expected, name)
            together = client.run(name, {"x": inputs["x"][[0, -1, 0, -1, 0]]})["y"]
            assert_near(together, expected[[0, -1, 0, -1, 0]], name)
    assert 0.4 * len(models) < batched < 0.9 * len(models)
