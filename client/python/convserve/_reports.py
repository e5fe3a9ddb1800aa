"""What the server says about a call, about its models, and about itself."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import Message

from convserve._tensor import NUMPY_DTYPES
from convserve.v1 import convserve_pb2 as pb


@dataclass(frozen=True)
class Stats:
    """Where a call's time went. The last three stages are those of the batch that it ran in."""

    batch_size: int
    device: str
    queue_seconds: float
    prepare_seconds: float
    upload_seconds: float
    compute_seconds: float
    download_seconds: float
    model_version: str = ""


@dataclass(frozen=True)
class ServerInfo:
    """The server's version, device and limits."""

    version: str
    device: str
    device_description: str
    cpu_fallback_reason: str
    max_batch: int
    max_batch_delay_seconds: float
    memory_limit_bytes: int
    max_request_bytes: int
    max_output_bytes: int


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model. An axis of any size is -1."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    """A model in the server's --models folder, in the highest version that serves.

    `error` says why none does, or is empty. `versions` has each that serves, from the highest, and
    then each refusal, with its `error`.
    """

    name: str
    version: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    batched: bool
    error: str
    unbatched_reason: str = ""
    versions: tuple["Model", ...] = ()


Report = TypeVar("Report", Stats, ServerInfo)


def report(kind: type[Report], message: Message) -> Report:
    return kind(**{field.name: getattr(message, field.name) for field in fields(kind)})


def model(message: pb.Model) -> Model:
    inputs, outputs = (
        tuple(TensorSpec(spec.name, NUMPY_DTYPES[spec.dtype], tuple(spec.shape)) for spec in specs)
        for specs in (message.inputs, message.outputs)
    )
    return Model(
        message.name,
        message.version,
        inputs,
        outputs,
        message.batched,
        message.error,
        message.unbatched_reason,
        tuple(map(model, message.versions)),
    )
