"""The request that runs a model or a graph, and the reading of its reply."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

from convserve import _picture, _tensor, _wire
from convserve._error import invalid
from convserve._graph import Graph, checked_name
from convserve._reports import Stats, report
from convserve._requests import SERVICE, OnStats, Request
from convserve._tensor import Array, Handle, TensorLike, any_dtype
from convserve.v1 import convserve_pb2 as pb

Inputs: TypeAlias = Mapping[str, TensorLike | _picture.Picture | Sequence[_picture.Picture]]


@dataclass(frozen=True)
class _Run(Request[dict[str, Array]]):
    """`tensors` are the entries of `inputs`."""

    graph: Graph | None

    def handles(self) -> list[Handle]:
        constants = self.graph._constants if self.graph is not None else {}
        return super().handles() + _tensor.handles(constants.values())

    def encode(self, resend: Collection[str]) -> _wire.Chunks:
        chunks: _wire.Chunks = [self.message.SerializeToString()]
        if self.graph is not None:
            chunks += _wire.frame(pb.RunRequest.GRAPH_FIELD_NUMBER, self.graph._encode(resend))
        for name, tensor in self.tensors.items():
            encoded = _tensor.encode(tensor, resend)
            chunks += _wire.entry(pb.RunRequest.INPUTS_FIELD_NUMBER, name, encoded)
        return chunks


def request(
    model: str | Graph, inputs: Inputs, version: int | str | None
) -> Request[dict[str, Array]]:
    if not isinstance(inputs, Mapping):
        raise invalid(f"inputs is a {type(inputs).__name__}; expected a dict of tensors by name")
    tensors, pictures = {}, {}
    for name, value in inputs.items():
        checked_name("an input's name", name)
        if files := _picture.files(value):
            pictures[name] = pb.Pictures(files=files)
        else:
            tensor = cast(TensorLike, value)
            tensors[name] = any_dtype(
                f"inputs[{name!r}]", tensor, model=not isinstance(model, Graph)
            )
    if isinstance(model, Graph):
        graph, message = model, pb.RunRequest()
        if version is not None:
            raise invalid("version is given, but only a model has versions")
        if pictures:
            raise invalid("only a model takes pictures")
        if tensors.keys() != graph._inputs.keys():
            raise invalid(f"the graph's inputs are {list(graph._inputs)}, not {list(tensors)}")
    else:
        name = checked_name("the model's name", model)
        text = _picture.version_text(version)
        graph, message = None, pb.RunRequest(model=name, version=text, pictures=pictures)

    def read(reply: bytes, on_stats: OnStats) -> dict[str, Array]:
        outputs, rest = _wire.split_map(memoryview(reply), pb.RunResponse.OUTPUTS_FIELD_NUMBER)
        if on_stats is not None:
            on_stats(report(Stats, pb.RunResponse.FromString(rest).stats))
        if graph is not None:
            outputs = {name: outputs[value.name] for name, value in graph._outputs.items()}
        return {name: _tensor.decode(output) for name, output in outputs.items()}

    return _Run(SERVICE + "Run", message, tensors, read, graph)
