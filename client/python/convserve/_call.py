"""One call's bytes and its rules for trying again. Nothing here sends or sleeps."""

import itertools
import random
import time
from typing import Any, NamedTuple

import grpc

from convserve._access import Metadata
from convserve._error import Error, invalid
from convserve._requests import Request

_PAUSE_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8)
# gRPC takes a deadline that overflows its clock as one that has passed.
_LONGEST_TIMEOUT_SECONDS = 1e8
# A network's weights together can be past the limit on a request, which is twice this.
_RESEND_BYTES = 128 << 20
# The shared generator belongs to the caller, who may have seeded it alike in every process.
_random = random.SystemRandom()


class Route(NamedTuple):
    """Names a channel. Each address has one for calls, and one for calls that resend a tensor.

    gRPC gives the replicas behind a name turns in a fixed order, so on one channel a tensor would
    always be resent to the replica after the one that lacks it.
    """

    address: str
    resend: bool


class Call:
    """Goes round the addresses in an order of its own, and pauses after each round."""

    def __init__(
        self,
        request: Request[Any],
        addresses: list[str],
        headers: Metadata,
        timeout: float | None,
    ) -> None:
        if timeout is not None and not timeout >= 0:
            raise invalid(f"timeout is {timeout}; expected seconds, or None for no limit")
        self._request = request
        self._addresses = addresses
        self._order = _random.sample(addresses, len(addresses))
        self._headers = headers
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._pauses = iter(_PAUSE_SECONDS)
        self._refusals: list[Error] = []
        self._resend: set[str] = set()
        self._missed: set[str] = set()
        self.payload = self._serialize()

    @property
    def route(self) -> Route:
        return Route(self._order[len(self._refusals)], bool(self._resend))

    @property
    def metadata(self) -> Metadata:
        return (("convserve-request-bytes", str(len(self.payload))), *self._headers)

    @property
    def seconds_left(self) -> float | None:
        if self._deadline is None:
            return None
        return min(self._deadline - time.monotonic(), _LONGEST_TIMEOUT_SECONDS)

    def recover(self, failure: grpc.RpcError) -> float:
        """Readies the next attempt and returns the seconds to wait before it, or raises Error."""
        if failure.code() == grpc.StatusCode.NOT_FOUND and self._choose_resend(failure):
            self.payload = self._serialize()
            return 0
        if not _is_retryable(failure):
            raise self._error(failure) from None
        self._refusals.append(self._error(failure))
        if len(self._refusals) < len(self._order):
            return 0
        # Jitter keeps callers that were refused together from coming back together.
        pause = next(self._pauses, 0) * _random.uniform(0.75, 1.25)
        left = self.seconds_left
        if pause == 0 or (left is not None and pause >= left):
            # A server that is overloaded tells more than one that is absent.
            overloaded = grpc.StatusCode.RESOURCE_EXHAUSTED
            raise max(self._refusals, key=lambda error: error.code == overloaded) from None
        self._refusals.clear()
        return pause

    def _error(self, failure: grpc.RpcError) -> Error:
        message = " ".join((failure.details() or failure.code().name).split())
        if failure.code() == grpc.StatusCode.UNAVAILABLE:
            message = f"no server is available at {','.join(self._addresses)}: {message}"
        return Error(failure.code(), message, _trailers(failure).get("convserve-request-id"))

    def _choose_resend(self, failure: grpc.RpcError) -> bool:
        """Takes the handle that the server names, and as many as fit of those after it."""
        sizes = {handle.id: len(handle._snapshot.data) for handle in self._request.handles()}
        ids = list(sizes)
        first = next((i for i, id in enumerate(ids) if id in (failure.details() or "")), 0)
        if not ids or ids[first] in self._missed | self._resend:
            return False
        self._missed.add(ids[first])
        ids = ids[first:] + ids[:first]
        totals = itertools.accumulate(sizes[id] for id in ids)
        fitting = sum(total <= _RESEND_BYTES for total in totals)
        self._resend = set(ids[: max(fitting, 1)])
        return True

    def _serialize(self) -> bytes:
        chunks = self._request.encode(self._resend)
        if (size := sum(map(len, chunks))) >= 2**31:
            raise invalid(f"the request is {size} bytes; gRPC's limit is 2 GiB")
        return b"".join(chunks)


def _trailers(failure: grpc.RpcError) -> dict[str, str]:
    pairs: Any = failure.trailing_metadata() or ()
    return dict(tuple(pairs))


def _is_retryable(failure: grpc.RpcError) -> bool:
    """No call has an effect that a repeat could double, so one that was cut off is sent again."""
    # A stopping server cancels the calls that it has not begun.
    if failure.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return True
    marked = _trailers(failure).get("convserve-retryable") == "true"
    return marked and failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
