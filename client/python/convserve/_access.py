"""Tokens and TLS, as gRPC takes them. No error here holds a secret."""

import os
import re
import ssl
from pathlib import Path
from typing import TypeAlias

import grpc

from convserve._error import invalid

File: TypeAlias = str | os.PathLike[str] | None
Metadata: TypeAlias = tuple[tuple[str, str], ...]

_BYTE = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_LOOPBACK = rf"(localhost|127(\.{_BYTE}){{3}}|0\.0\.0\.0|\[::1?\])"
_LOCAL = re.compile(rf"unix(-abstract)?:.*|(dns:///|ipv[46]:)?{_LOOPBACK}(:[0-9]+)?")


def require_local(address: str) -> None:
    """For a token that would be sent without TLS."""
    if not _LOCAL.fullmatch(address.lower()):
        raise invalid(
            f"the token would cross the network to {address} in the clear; use TLS, or pass "
            "private_link=True if something else protects the link, such as a service mesh"
        )


def authorization(token: str | None) -> Metadata:
    if token is None:
        return ()
    if not isinstance(token, str):
        raise invalid(f"the token's type is {type(token).__name__}; expected str")
    # Editors on Windows begin a file with a byte-order mark.
    token = token.removeprefix("\ufeff").strip()
    if not token:
        raise invalid("the token is empty")
    if not (token.isascii() and token.isprintable()):
        raise invalid("the token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),)


def credentials(ca: File, cert: File, key: File, tls: bool) -> grpc.ChannelCredentials | None:
    """None means no TLS."""
    if (cert is None) != (key is None):
        raise invalid("give both cert and key, or neither")
    if not tls and ca is None and cert is None:
        return None
    contents = _read("ca", ca), _read("key", key), _read("cert", cert)

    # gRPC accepts any bytes, and later fails each call without saying why.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for name, path in ("ca", ca), ("cert", cert):
        try:
            if path is not None:
                context.load_verify_locations(path)
        except ssl.SSLError:
            raise invalid(f"{name} {path} holds no PEM certificate") from None
    try:
        if cert is not None:
            # With no password, OpenSSL asks at the terminal for an encrypted key's.
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise invalid(f"key {key} is not the unencrypted PEM key of cert {cert}") from None
    return grpc.ssl_channel_credentials(*contents)


def _read(name: str, path: File) -> bytes | None:
    if path is None:
        return None
    if isinstance(path, bytes) or "-----BEGIN" in str(path):
        raise invalid(f"{name} must be a file's path, and not its contents")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise invalid(f"{name} {path}: {error.strerror}") from None
