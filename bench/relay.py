"""A link with delay and a rate limit, which can freeze, between two ports of this machine."""

import contextlib
import math
import queue
import socket
import threading
import time

_CHUNK = 1 << 20


class _Direction:
    """What all of a relay's connections share in one direction."""

    def __init__(self, bits_per_second: float, limit: float) -> None:
        self.rate = bits_per_second / 8
        self.limit = limit
        self.passed = 0
        self._free_at = 0.0
        self._lock = threading.Lock()

    def carry(self, size: int) -> None:
        with self._lock:
            self.passed += size
            # Time that a late wake-up lost is made up for, but idle time is not saved.
            done = self._free_at = max(self._free_at, time.monotonic() - 0.02) + size / self.rate
        time.sleep(max(done - time.monotonic(), 0))


class Relay:
    """Passes its connections on to `target`, for the length of a `with` block.

    After `upload` bytes towards the target, or `download` bytes from it, the link freezes, or with
    `hang_up` it drops its connections.
    """

    def __init__(
        self,
        target: str,
        round_trip: float = 0,
        bits_per_second: float = math.inf,
        *,
        upload: float = math.inf,
        download: float = math.inf,
        hang_up: bool = False,
    ) -> None:
        host, port = target.rsplit(":", 1)
        self._target = host, int(port)
        self._delay = round_trip / 2
        self._hang_up = hang_up
        self.up = _Direction(bits_per_second, upload)
        self.down = _Direction(bits_per_second, download)
        self.frozen = threading.Event()
        self._narrow = min(bits_per_second, upload, download) < math.inf
        self._listener = self._socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(socket.SOMAXCONN)
        self._sockets = [self._listener]
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.cut()

    def cut(self) -> None:
        """Drops every connection. A channel that is stuck in a write cannot close before this."""
        _cut(*self._sockets)

    def _socket(self) -> socket.socket:
        made = socket.socket()
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._narrow:
            # Or else the kernel would take megabytes on the link's behalf. Loopback's own segments
            # are so large that a slow link would acknowledge them seconds apart.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 15)
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
        return made

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], self._socket()
                self._sockets += ends
                if ends[1].connect_ex(self._target) != 0:
                    _cut(*ends)
                    continue
                for way in (*ends, self.up), (*ends[::-1], self.down):
                    threading.Thread(target=self._read, args=way, daemon=True).start()

    def _read(self, source: socket.socket, sink: socket.socket, direction: _Direction) -> None:
        line: queue.Queue[tuple[float, bytes]] = queue.Queue(512)
        threading.Thread(target=self._write, args=(line, sink), daemon=True).start()
        size = int(min(_CHUNK, direction.rate / 50))
        with contextlib.suppress(OSError):
            while chunk := source.recv(size):
                if direction.passed >= direction.limit:
                    self.frozen.set()
                if self.frozen.is_set():
                    break
                direction.carry(len(chunk))
                line.put((time.monotonic() + self._delay, chunk))
        if self.frozen.is_set() and self._hang_up:
            _cut(source, sink)
        # A frozen link does not even tell that it is.
        line.put((math.inf if self.frozen.is_set() else time.monotonic() + self._delay, b""))

    @staticmethod
    def _write(line: "queue.Queue[tuple[float, bytes]]", sink: socket.socket) -> None:
        while (sent := line.get())[0] < math.inf:
            time.sleep(max(sent[0] - time.monotonic(), 0))
            if not sent[1]:
                # What is on its way in the other direction still arrives.
                with contextlib.suppress(OSError):
                    sink.shutdown(socket.SHUT_WR)
                return
            with contextlib.suppress(OSError):
                sink.sendall(sent[1])


def _cut(*ends: socket.socket) -> None:
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
