"""Arguments in PyTorch's spelling, as the contract's attribute messages.

The server judges the values. Only what a message cannot carry is refused here.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import DTypeLike

from convserve._error import invalid
from convserve._tensor import DTYPES, Array
from convserve.v1 import convserve_pb2 as pb

Ints: TypeAlias = int | Sequence[int] | Array
Floats: TypeAlias = float | Sequence[float] | Array
Padding: TypeAlias = Ints | Literal["valid", "same", "same_lower"]
MemoryFormat: TypeAlias = Literal["preserve", "contiguous", "channels_last"]
ConvPaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]
PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]
ResizeMode: TypeAlias = Literal["nearest", "bilinear"]
Priority: TypeAlias = Literal["high", "normal", "low"]
Rounding: TypeAlias = Literal["half_even", "half_up", "half_away"]

_FORMATS = {
    "preserve": pb.MEMORY_FORMAT_UNSPECIFIED,
    "contiguous": pb.MEMORY_FORMAT_CONTIGUOUS,
    "channels_last": pb.MEMORY_FORMAT_CHANNELS_LAST,
}
_BORDERS = {
    "reflect": pb.PADDING_MODE_REFLECT,
    "replicate": pb.PADDING_MODE_REPLICATE,
    "circular": pb.PADDING_MODE_CIRCULAR,
}
_RULES = {
    "valid": pb.PADDING_RULE_VALID,
    "same": pb.PADDING_RULE_SAME,
    "same_lower": pb.PADDING_RULE_SAME_LOWER,
}
# The names that each enum field takes. A default is sent unset, as the server requires of a field
# that the call does not use.
_NAMES: dict[str, Mapping[str, int]] = {
    "memory_format": _FORMATS,
    "padding_mode": {"zeros": pb.PADDING_MODE_UNSPECIFIED, **_BORDERS},
    "mode": {"constant": pb.PADDING_MODE_UNSPECIFIED, **_BORDERS},
    "rounding": {
        "half_even": pb.ROUNDING_UNSPECIFIED,
        "half_up": pb.ROUNDING_HALF_UP,
        "half_away": pb.ROUNDING_HALF_AWAY,
    },
    "dtype": DTYPES,
    "y_dtype": DTYPES,
}
_RESIZE_MODES = {"nearest": pb.RESIZE_MODE_NEAREST, "bilinear": pb.RESIZE_MODE_BILINEAR}
_PARAMETERS = [field.name for field in pb.ActivationFunction.DESCRIPTOR.fields][1:]

M = TypeVar("M", bound=Message)


class Activation:
    """An activation with parameters: `Activation("elu", alpha=0.5)`."""

    def __init__(self, name: str, **parameters: float | str) -> None:
        for parameter in parameters:
            if parameter not in _PARAMETERS:
                raise invalid(
                    f"no activation takes {parameter!r}; the parameters are "
                    + ", ".join(_PARAMETERS)
                )
        self._message = build(pb.ActivationFunction, name=name, **parameters)

    def __repr__(self) -> str:
        given = (f"{field.name}={value!r}" for field, value in self._message.ListFields())
        return f"Activation({', '.join(given)})"


def as_activation(name: str | Activation, parameters: Mapping[str, float | str]) -> Activation:
    if not isinstance(name, Activation):
        return Activation(name, **parameters)
    if parameters:
        raise invalid(f"{name!r} has its parameters already; give {', '.join(parameters)} there")
    return name


def build(kind: type[M], **arguments: Any) -> M:
    """A message whose fields are the arguments of the same names. None leaves a field unset."""
    message = kind()
    for field, value in arguments.items():
        if value is None:
            continue
        try:
            _set(message, field, value)
        except (TypeError, ValueError, OverflowError) as error:
            raise invalid(f"{field} is {value!r}: {error}") from None
    return message


def dtype_name(field: str, dtype: DTypeLike | None) -> str | None:
    try:
        return None if dtype is None else np.dtype(dtype).name
    except TypeError:
        raise invalid(f"{field} is {dtype!r}; expected one of {', '.join(DTYPES)}") from None


def _set(message: Any, field: str, value: Any) -> None:
    current = getattr(message, field)
    if field == "activation":
        current.CopyFrom(as_activation(value, {})._message)
    elif isinstance(current, str) and not isinstance(value, str):
        raise TypeError("expected text")
    elif field == "padding" and isinstance(value, str):
        message.padding_rule = _choose(field, value, _RULES)
    elif field == "mode" and isinstance(message, pb.ResizeAttributes):
        setattr(message, field, _choose(field, value, _RESIZE_MODES))
    elif field in _NAMES:
        setattr(message, field, _choose(field, value, _NAMES[field]))
    elif hasattr(current, "extend"):
        if np.ndim(value) > 1:
            raise ValueError("expected one number or a flat list")
        numbers = np.ravel(value).tolist()
        current.extend(numbers if "scale" in field else map(operator.index, numbers))
    else:
        plain = value.item() if hasattr(value, "item") else value
        # Older protobuf libraries would drop the fraction of a float that meets an integer field.
        setattr(message, field, operator.index(plain) if type(current) is int else plain)


def _choose(field: str, name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise invalid(f"{field} is {name!r}; expected one of {', '.join(choices)}")
    return choices[name]
