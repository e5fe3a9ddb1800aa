"""Arrays as people have them, to and from the contract's dense tensors."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from convserve import _wire
from convserve._error import Error, invalid
from convserve.v1 import convserve_pb2 as pb

Array: TypeAlias = NDArray[Any]

DTYPES = {
    "float32": pb.DTYPE_FLOAT32,
    "float16": pb.DTYPE_FLOAT16,
    "bfloat16": pb.DTYPE_BFLOAT16,
    "int8": pb.DTYPE_INT8,
    "uint8": pb.DTYPE_UINT8,
    "int32": pb.DTYPE_INT32,
    "int64": pb.DTYPE_INT64,
    "bool": pb.DTYPE_BOOL,
}
NUMPY_DTYPES = {
    code: np.dtype(ml_dtypes.bfloat16) if name == "bfloat16" else np.dtype(name).newbyteorder("<")
    for name, code in DTYPES.items()
}
# `dtype.name` is computed in Python on each use; a dtype's scalar type is not.
# These are the dtypes that ops have.
_CODES = {
    dtype.type: code
    for code, dtype in NUMPY_DTYPES.items()
    if code not in (pb.DTYPE_INT64, pb.DTYPE_BOOL)
}


@dataclass(frozen=True)
class Dense:
    """A tensor ready to send. `data` may be a view of the caller's array."""

    dtype: pb.Dtype
    shape: tuple[int, ...]
    channels_last: bool
    data: memoryview | bytes

    def encode(self, *, store: bool = False) -> _wire.Chunks:
        header = pb.Tensor(dtype=self.dtype, shape=self.shape, store=store)
        if self.channels_last:
            header.memory_format = pb.MEMORY_FORMAT_CHANNELS_LAST
        return [header.SerializeToString(), *_wire.frame(pb.Tensor.DATA_FIELD_NUMBER, [self.data])]


class Handle:
    """A tensor stored by `Client.put`, usable wherever an array is, with any client.

    It keeps its own copy of the array, and sends that to a server that lacks the tensor.
    """

    def __init__(self, id: str, snapshot: Dense) -> None:
        self.id = id
        self.shape = snapshot.shape
        self.dtype: np.dtype[Any] = NUMPY_DTYPES[snapshot.dtype]
        self._snapshot = snapshot

    def __repr__(self) -> str:
        return f"<convserve.Handle {self.dtype.name} {list(self.shape)} {self.id[:12]}>"


class Value:
    """An input of a `Graph`, or the result of one of its ops. The server's errors use `name`."""

    def __init__(self, name: str, owner: object) -> None:
        self.name = name
        self._owner = owner

    def __repr__(self) -> str:
        return f"<convserve.Value {self.name}>"


TensorLike: TypeAlias = ArrayLike | Handle | Value
Operand: TypeAlias = Dense | Handle | Value


def snapshot(operand: Operand) -> Dense:
    """Elements that later changes to the caller's array do not reach."""
    if isinstance(operand, Value):
        raise _outside_its_graph(operand)
    if isinstance(operand, Handle):
        return operand._snapshot
    return replace(operand, data=bytes(operand.data))


def handles(operands: Iterable[Operand]) -> list[Handle]:
    return [operand for operand in operands if isinstance(operand, Handle)]


def encode(operand: Operand, resend: Container[str]) -> _wire.Chunks:
    """A `Tensor` message. A handle's bytes go in place of its id if that is in `resend`."""
    if isinstance(operand, Value):
        raise _outside_its_graph(operand)
    if isinstance(operand, Dense):
        return operand.encode()
    if operand.id in resend:
        return operand._snapshot.encode(store=True)
    return [pb.Tensor(id=operand.id).SerializeToString()]


def decode(message: memoryview) -> Array:
    """A `Tensor` message as a new, writable array; a strided view if it is channels-last."""
    data, rest = _wire.split(message, pb.Tensor.DATA_FIELD_NUMBER)
    header = pb.Tensor.FromString(rest)
    shape = tuple(header.shape)
    elements = np.frombuffer(data, np.uint8).copy().view(NUMPY_DTYPES[header.dtype])
    if header.memory_format != pb.MEMORY_FORMAT_CHANNELS_LAST:
        return elements.reshape(shape)
    return np.moveaxis(elements.reshape(*shape[:-3], *shape[-2:], shape[-3]), -1, -3)


def floats(field: str, value: TensorLike) -> Operand:
    """For an op on floats: whatever has no dtype that the server knows becomes float32."""
    if isinstance(value, Handle | Value):
        return value
    array = _array(field, value)
    return _dense(array, _CODES.get(array.dtype.type, pb.DTYPE_FLOAT32))


def integers(
    field: str, value: TensorLike, choices: Sequence[str], zero_points: Sequence[int] = ()
) -> Operand:
    """For an op on integers: lists and wide integers take the first of `choices` that fits."""
    if isinstance(value, Handle | Value):
        return value
    array = _array(field, value)
    if not _is_wide_integer(array):
        return floats(field, array)
    fitting = fitting_dtypes(array, choices, zero_points)
    if not fitting:
        raise invalid(
            f"{field} holds integers from {array.min(initial=0)} to {array.max(initial=0)}"
            + (f" and has the zero point {list(zero_points)}" if any(zero_points) else "")
            + f"; they must fit {' or '.join(choices)}"
        )
    return _dense(array, DTYPES[fitting[0]])


def any_dtype(field: str, value: TensorLike, *, model: bool = False) -> Operand:
    """For an op on any dtype: lists become float32, unless that would change an integer.

    A model also takes int64 and bool, and the server converts integers to the ones that it needs.
    """
    if isinstance(value, Handle | Value):
        return value
    array = _array(field, value)
    if model and array.ndim == 3:  # To a model it is no image, so it cannot be channels-last.
        array = np.ascontiguousarray(array)
    is_list = isinstance(value, list | tuple)
    if is_list and (not _is_wide_integer(array) or np.array_equal(array.astype(np.float32), array)):
        return floats(field, array)
    if model and array.dtype.kind == "b":
        return _dense(array, pb.DTYPE_BOOL)
    return integers(field, array, ["int64" if model else "int32"])


def fitting_dtypes(value: TensorLike, choices: Sequence[str], others: Sequence[int]) -> list[str]:
    """Which of `choices` hold wide integers and `others`. None do for a value with a dtype."""
    if isinstance(value, Handle | Value) or not _is_wide_integer(array := _array("input", value)):
        return []
    ends = [int(array.min(initial=0)), int(array.max(initial=0)), *others]
    return [c for c in choices if np.iinfo(c).min <= min(ends) and max(ends) <= np.iinfo(c).max]


def _outside_its_graph(value: Value) -> Error:
    return invalid(f"{value!r} has no elements, so only its graph's methods take it")


def _is_wide_integer(array: Array) -> bool:
    return array.dtype.kind in "biu" and array.dtype.type not in _CODES


def _has_masked_elements(value: Any) -> bool:
    """Also looks at a list of arrays, whose masks NumPy drops when it stacks them."""
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        return any(map(_has_masked_elements, value))
    # The first test spares other callers the import of numpy.ma.
    return hasattr(value, "mask") and bool(np.ma.is_masked(value))


def _array(field: str, value: Any) -> Array:
    if _has_masked_elements(value):
        raise invalid(f"{field} has masked elements; give them a value with .filled()")
    try:
        # A PyTorch tensor converts itself, unless it tracks gradients or is bfloat16.
        if hasattr(value, "detach"):
            value = value.detach()
            if str(value.dtype) == "torch.bfloat16":
                return np.asarray(value.float()).astype(ml_dtypes.bfloat16)
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise invalid(f"{field} cannot be read as an array: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.type not in _CODES:
        raise invalid(
            f"{field} is a {type(value).__name__} of dtype {array.dtype}; "
            "expected an array or nested lists of real numbers"
        )
    return array


def _dense(array: Array, dtype: pb.Dtype) -> Dense:
    channels_last = (
        array.ndim in (3, 4)
        and not array.flags.c_contiguous
        and np.moveaxis(array, -3, -1).flags.c_contiguous
    )
    ordered = np.moveaxis(array, -3, -1) if channels_last else array
    elements = np.ascontiguousarray(ordered, NUMPY_DTYPES[dtype]).reshape(-1)
    return Dense(dtype, array.shape, channels_last, elements.view(np.uint8).data)
