"""The channels to a client's servers."""

import threading
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar, get_args

import grpc

from convserve import _access
from convserve._access import File, Metadata
from convserve._attributes import Priority
from convserve._call import Call, Route
from convserve._error import Error, invalid
from convserve._requests import Request

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    # A name is looked up again when a connection ends, but by default only every 30 seconds.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # Despite its name, this is how long a connection may take: 20 seconds by default.
    ("grpc.min_reconnect_backoff_ms", 4000),
    # A server that comes back is found within a second, and at once by a new client.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # While a call waits, pings find a server whose machine has gone without a word.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    # That is the time for the server's kernel to acknowledge a ping, and this for the server to
    # answer it. On a slow link the answer queues behind a megabyte or more of the reply.
    ("grpc.http2.ping_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),
)

Channel = TypeVar("Channel")


class Connection(ABC, Generic[Channel]):
    """Opens each channel on first use, which for asyncio is when an event loop is running."""

    def __init__(
        self,
        address: str | list[str] | tuple[str, ...] = "localhost:50051",
        token: str | None = None,
        ca: File = None,
        cert: File = None,
        key: File = None,
        *,
        tls: bool = False,
        private_link: bool = False,
        priority: Priority | None = None,
    ) -> None:
        """`address` is HOST:PORT or unix:PATH; or several, in a list or with commas between.

        Calls are spread over them, and over all the addresses that each host name has.

        `token` is sent as a bearer token, without the white space around it. `ca`, `cert` and
        `key` are PEM files, and any of them turns TLS on: `ca` is the authority that signed the
        servers' certificates, and the other two are the client's own, for mutual TLS. `tls` turns
        it on with the authorities that gRPC trusts by default. Without TLS, a token goes only to
        loopback or a Unix socket, unless `private_link` says that something else protects it.

        `priority` is "high", "normal" or "low": the calls' share of a busy server.
        """
        listed = address.split(",") if isinstance(address, str) else address
        self._addresses = [one.strip() if isinstance(one, str) else "" for one in listed]
        urls = any(one.startswith(("http://", "https://")) for one in self._addresses)
        if urls or not self._addresses or "" in self._addresses:
            raise invalid(
                f"the address is {address!r}; "
                "expected HOST:PORT or unix:PATH, or several with commas between"
            )
        self._authorization = _access.authorization(token)
        self._credentials = _access.credentials(ca, cert, key, tls)
        self._options: tuple[tuple[str, object], ...] = _OPTIONS
        if token is not None and self._credentials is None and not private_link:
            for one in self._addresses:
                _access.require_local(one)
            # gRPC would take even loopback through $http_proxy.
            self._options += (("grpc.enable_http_proxy", 0),)
        self._priority = _priority_header(priority)
        self._lock = threading.Lock()
        self._channels: dict[Route, Channel] | None = {}

    @abstractmethod
    def _open(self, address: str) -> Channel: ...

    def _begin(
        self, request: Request[Any], timeout: float | None, priority: Priority | None
    ) -> Call:
        headers = self._authorization + (_priority_header(priority) or self._priority)
        return Call(request, self._addresses, headers, timeout)

    def _channel(self, route: Route) -> Channel:
        with self._lock:
            if self._channels is None:
                raise closed()
            if route not in self._channels:
                self._channels[route] = self._open(route.address)
            return self._channels[route]

    def _release(self) -> list[Channel]:
        """Refuses further calls, and hands over the channels to be closed."""
        with self._lock:
            channels, self._channels = self._channels or {}, None
        return list(channels.values())


def _priority_header(priority: Priority | None) -> Metadata:
    if priority is None:
        return ()
    if priority not in get_args(Priority):
        raise invalid(f'priority is {priority!r}; expected "high", "normal" or "low"')
    return (("convserve-priority", priority),)


def closed() -> Error:
    return Error(grpc.StatusCode.CANCELLED, "the client is closed")
