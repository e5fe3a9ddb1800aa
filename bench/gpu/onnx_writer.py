"""Enough of ONNX's wire format to write a network, for hosts that lack the onnx package.

Each function gives a message of onnx.proto, whose field numbers these are.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

DTYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "float16": 10}
_INT, _INTS = 2, 7


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            body = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(body)), body]
    return b"".join(parts)


def tensor(name: str, values: NDArray[Any]) -> bytes:
    dtype, data = DTYPES[values.dtype.name], values.tobytes()
    return _message(*((1, size) for size in values.shape), (2, dtype), (8, name), (9, data))


def node(op: str, inputs: Sequence[str], output: str, **attributes: int | list[int]) -> bytes:
    encoded = [
        _message((1, name), (3, value), (20, _INT))
        if isinstance(value, int)
        else _message((1, name), *((8, one) for one in value), (20, _INTS))
        for name, value in attributes.items()
    ]
    return _message(*((1, i) for i in inputs), (2, output), (4, op), *((5, a) for a in encoded))


def batch_of(name: str, dtype: str, sample: Sequence[int]) -> bytes:
    """An input or output whose first axis is open."""
    axes = [_message((2, "N")), *(_message((1, size)) for size in sample)]
    shape = _message(*((1, axis) for axis in axes))
    return _message((1, name), (2, _message((1, _message((1, DTYPES[dtype]), (2, shape))))))


def model(nodes: list[bytes], tensors: list[bytes], input: bytes, output: bytes) -> bytes:
    parts = [*((1, one) for one in nodes), *((5, one) for one in tensors)]
    graph = _message(*parts, (2, "network"), (11, input), (12, output))
    return _message((1, 8), (7, graph), (8, _message((2, 17))))
