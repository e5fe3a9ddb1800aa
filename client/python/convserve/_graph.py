"""The builder of graphs. The server checks shapes and dtypes, when the graph is run."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from convserve import _tensor, _wire
from convserve._attributes import Floats, Ints, Padding, Priority, ResizeMode, build
from convserve._error import invalid
from convserve._ops import Ops
from convserve._requests import OnStats, Request
from convserve._tensor import Array, Handle, Operand, TensorLike, Value, any_dtype, floats
from convserve.v1 import convserve_pb2 as pb

# The field of Node for each op that is also a call of its own.
_FIELDS = {f.message_type.name: f.name for f in pb.Node.DESCRIPTOR.fields if f.message_type}


class Graph(Ops[Value]):
    """Many ops for one call of `Client.run`. What they pass each other stays on the device.

        graph = convserve.Graph()
        x = graph.input("x")
        graph.output("y", graph.add(x, graph.conv2d(x, weight, padding="same")))

    It has the client's ops and more. Each returns a `Value` for later ops to read. Any other
    operand is a constant: an array is copied now and sent with every call, a handle goes as its
    id. An image always has its N axis. Threads may run a graph, once it is no longer changed.
    """

    def __init__(self) -> None:
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._nodes: list[pb.Node] = []
        self._constants: dict[str, Operand] = {}
        self._encoded: bytes | None = None

    def input(self, name: str) -> Value:
        """Declares a tensor that each call gives. Its shape may differ from call to call."""
        if checked_name("an input's name", name) in self._inputs:
            raise invalid(f"the graph already has an input named {name!r}")
        self._inputs[name] = Value(name, self)
        return self._inputs[name]

    def output(self, name: str, value: Value) -> None:
        """Has each call return `value` under `name`."""
        if checked_name("an output's name", name) in self._outputs:
            raise invalid(f"the graph already has an output named {name!r}")
        self._outputs[name] = self._own(value)
        self._encoded = None

    def add(self, input: TensorLike, other: TensorLike) -> Value:
        """Broadcasts as NumPy does. A uint8 picture, or else a constant, takes the other's dtype.

        The same holds for `subtract`, `multiply` and `divide`.
        """
        return self._on_floats("add", pb.NoAttributes(), input=input, other=other)

    def subtract(self, input: TensorLike, other: TensorLike) -> Value:
        return self._on_floats("subtract", pb.NoAttributes(), input=input, other=other)

    def multiply(self, input: TensorLike, other: TensorLike) -> Value:
        return self._on_floats("multiply", pb.NoAttributes(), input=input, other=other)

    def divide(self, input: TensorLike, other: TensorLike) -> Value:
        return self._on_floats("divide", pb.NoAttributes(), input=input, other=other)

    def prelu(self, input: TensorLike, weight: TensorLike) -> Value:
        """Multiplies negative values by `weight`: one number, or one for each channel."""
        return self._on_floats("prelu", pb.NoAttributes(), input=input, weight=weight)

    def max_pool2d(
        self,
        input: TensorLike,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> Value:
        """The largest value in each window. `stride` defaults to `kernel_size`."""
        attributes = build(
            pb.PoolAttributes,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            ceil_mode=ceil_mode,
        )
        return self._on_floats("max_pool2d", attributes, input=input)

    def avg_pool2d(
        self,
        input: TensorLike,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        dilation: Ints = 1,
    ) -> Value:
        """The mean of each window. `stride` defaults to `kernel_size`."""
        attributes = build(
            pb.PoolAttributes,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )
        return self._on_floats("avg_pool2d", attributes, input=input)

    def global_max_pool2d(self, input: TensorLike) -> Value:
        """The largest value in each channel: [N, C, 1, 1]."""
        return self._on_floats("global_max_pool2d", pb.NoAttributes(), input=input)

    def global_avg_pool2d(self, input: TensorLike) -> Value:
        """The mean of each channel: [N, C, 1, 1]."""
        return self._on_floats("global_avg_pool2d", pb.NoAttributes(), input=input)

    def batch_norm(
        self,
        input: TensorLike,
        running_mean: TensorLike,
        running_var: TensorLike,
        weight: TensorLike | None = None,
        bias: TensorLike | None = None,
        *,
        eps: float = 1e-5,
    ) -> Value:
        """Normalizes each channel by the given statistics, as PyTorch does when not training."""
        mean = floats("running_mean", running_mean)
        if isinstance(mean, Value):
            raise invalid(f"running_mean is {mean!r}; expected a constant")
        return self._on_floats(
            "batch_norm",
            build(pb.BatchNormAttributes, eps=eps),
            input=input,
            running_mean=running_mean,
            running_var=running_var,
            weight=np.ones(mean.shape) if weight is None else weight,
            bias=np.zeros(mean.shape) if bias is None else bias,
        )

    def linear(
        self,
        input: TensorLike,
        weight: TensorLike,
        bias: TensorLike | None = None,
        *,
        tf32: bool = False,
    ) -> Value:
        """input [..., K] times the transpose of `weight` [M, K], plus `bias` [M]."""
        operands = {"input": input, "weight": weight} | ({} if bias is None else {"bias": bias})
        return self._on_floats("linear", build(pb.LinearAttributes, tf32=tf32), **operands)

    def concat(self, tensors: Sequence[TensorLike], dim: int) -> Value:
        """Joins tensors along an axis: 1 for channels."""
        if not isinstance(tensors, list | tuple):
            raise invalid(f"tensors is a {type(tensors).__name__}; expected a list")
        operands = [any_dtype(f"tensors[{i}]", tensor) for i, tensor in enumerate(tensors)]
        return self._add("concat", build(pb.AxisAttributes, axis=dim), operands)

    def flatten(self, input: TensorLike, start_dim: int = 1) -> Value:
        """Merges an axis with all that follow it. By default N is kept, as in `nn.Flatten`."""
        attributes = build(pb.AxisAttributes, axis=start_dim)
        return self._add("flatten", attributes, [any_dtype("input", input)])

    def reshape(self, input: TensorLike, shape: Ints) -> Value:
        """One axis may be -1. An axis of 0 keeps the input's size, so (0, -1) fits any batch."""
        attributes = build(pb.ReshapeAttributes, shape=shape)
        return self._add("reshape", attributes, [any_dtype("input", input)])

    def softmax(self, input: TensorLike, dim: int = -1) -> Value:
        return self._on_floats("softmax", build(pb.AxisAttributes, axis=dim), input=input)

    def interpolate(
        self,
        input: TensorLike,
        size: Ints | None = None,
        scale_factor: Floats | None = None,
        mode: ResizeMode = "nearest",
        align_corners: bool | None = None,
    ) -> Value:
        """Resizes an image, with no antialiasing. Give `size` or `scale_factor`."""
        attributes = build(
            pb.ResizeAttributes,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
        )
        return self._on_floats("resize", attributes, input=input)

    def _run(
        self,
        request: Request[Array],
        timeout: float | None,
        on_stats: OnStats,
        priority: Priority | None,
    ) -> Value:
        if (timeout, on_stats, priority) != (None, None, None):
            raise invalid(
                "priority, timeout and on_stats belong to Client.run, and not to a graph's ops"
            )
        message: Any = request.message
        op = _FIELDS[message.attributes.DESCRIPTOR.name]
        return self._add(op, message.attributes, list(request.tensors.values()))

    def _on_floats(self, op: str, attributes: Message, **operands: TensorLike) -> Value:
        return self._add(op, attributes, [floats(*operand) for operand in operands.items()])

    def _add(self, op: str, attributes: Message, operands: list[Operand]) -> Value:
        node = pb.Node(name=f"{op}#{len(self._nodes)}")
        getattr(node, op).CopyFrom(attributes)
        # Kept apart until the node is known to be good: the server refuses an unread constant.
        constants: dict[str, Operand] = {}
        for i, operand in enumerate(operands):
            if isinstance(operand, Value):
                name = self._own(operand).name
            elif isinstance(operand, Handle):
                constants[name := f"stored#{operand.id[:24]}"] = operand
            else:
                constants[name := f"{node.name}.{i}"] = _tensor.snapshot(operand)
            node.inputs.append(name)
        self._constants |= constants
        self._nodes.append(node)
        self._encoded = None
        return Value(node.name, self)

    def _own(self, value: object) -> Value:
        if not isinstance(value, Value):
            raise invalid(f"expected a value of this graph, not a {type(value).__name__}")
        if value._owner is not self:
            raise invalid(f"{value!r} belongs to another graph")
        return value

    def _encode(self, resend: Collection[str]) -> _wire.Chunks:
        """A `Graph` message, which is kept, since a network's takes longer to make than to send."""
        if not resend and self._encoded is not None:
            return [self._encoded]
        outputs = dict.fromkeys(value.name for value in self._outputs.values())
        chunks: _wire.Chunks = [pb.Graph(nodes=self._nodes, outputs=outputs).SerializeToString()]
        for name, constant in self._constants.items():
            encoded = _tensor.encode(constant, resend)
            chunks += _wire.entry(pb.Graph.CONSTANTS_FIELD_NUMBER, name, encoded)
        if not resend:
            self._encoded = b"".join(chunks)
        return chunks


def checked_name(what: str, name: object) -> str:
    try:
        if isinstance(name, str) and name.encode():
            return name
    except UnicodeEncodeError:
        pass
    raise invalid(f"{what} is {name!r:.80}; expected text that is not empty")
