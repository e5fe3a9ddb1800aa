"""Pictures, which the server decodes and prepares, and their classes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from convserve._error import invalid
from convserve._graph import checked_name
from convserve._reports import Stats, report
from convserve._requests import SERVICE, OnStats, Request
from convserve.v1 import convserve_pb2 as pb

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


class Picture:
    """A JPEG, PNG or WebP file, by its path or its bytes. One or a list can be a model's input."""

    def __init__(self, path_or_bytes: Source) -> None:
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self.data = bytes(path_or_bytes)
        elif isinstance(path_or_bytes, str | os.PathLike):
            self.data = Path(path_or_bytes).read_bytes()
        else:
            kind = type(path_or_bytes).__name__
            raise invalid(f"the picture is a {kind}; expected a file's path or its bytes")

    def __repr__(self) -> str:
        return f"<convserve.Picture of {len(self.data)} bytes>"


@dataclass(frozen=True)
class Class:
    """`score` is a probability. `label` is empty if the model has none."""

    index: int
    label: str
    score: float


def files(value: object) -> list[bytes] | None:
    """The files of an input that is given as pictures."""
    many = value if isinstance(value, list | tuple) else [value]
    if not many or not isinstance(many[0], Picture):
        return None
    found = [one.data for one in many if isinstance(one, Picture)]
    if len(found) < len(many):
        raise invalid("an input mixes pictures with other values")
    return found


def version_text(version: int | str | None) -> str:
    return "" if version in (None, "") else checked_name("version", str(version))


def classify(
    model: str, picture: Picture | Source, top: int, version: int | str | None
) -> Request[list[Class]]:
    if not isinstance(top, int) or not 1 <= top < 2**31:
        raise invalid(f"top is {top!r:.80}; expected a count from 1 up")
    message = pb.ClassifyRequest(
        model=checked_name("the model's name", model),
        version=version_text(version),
        picture=(picture if isinstance(picture, Picture) else Picture(picture)).data,
        top=top,
    )

    def read(reply: bytes, on_stats: OnStats) -> list[Class]:
        response = pb.ClassifyResponse.FromString(reply)
        if on_stats is not None:
            on_stats(report(Stats, response.stats))
        return [Class(one.index, one.label, one.score) for one in response.classes]

    return Request(SERVICE + "Classify", message, {}, read)
