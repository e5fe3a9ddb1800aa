"""TLS, mutual TLS and bearer tokens, between the real server and each client."""

import asyncio

import grpc
import numpy as np
import pytest

import convserve

TOKEN = "s3cret-Token_value"
SAVED_TOKENS = [TOKEN, f"{TOKEN}\n", f"\ufeff{TOKEN}\r\n"]


@pytest.fixture
def guarded(start_server, pem, tmp_path):
    """guarded(tls=NAME, mutual=True, token=TEXT) starts a server. Its log may hold no secret."""
    servers = []

    def start(tls=None, mutual=False, token=None):
        flags = ["--tls-cert", pem / f"{tls}.pem", "--tls-key", pem / f"{tls}.key"] if tls else []
        if mutual:
            flags += ["--tls-client-ca", pem / "ca.pem"]
        if token:
            (tmp_path / "server-token").write_bytes(token.encode())
            flags += ["--token-file", tmp_path / "server-token"]
        servers.append(start_server(*flags))
        return servers[-1].address

    yield start
    for server in servers:
        assert server.stop() == 0
        assert_no_secret(server.log(), pem)


def assert_no_secret(text, pem):
    assert "s3cret" not in text
    for key in pem.glob("*.key"):
        assert key.read_text().splitlines()[1] not in text


@pytest.fixture(params=["python", "asyncio", "command"])
def call(request, cli, pem, tmp_path):
    """call(address, **access) returns "ok" or the error's message, which may hold no secret."""

    async def asynchronous(address, health, access):
        async with convserve.AsyncClient(address, **access) as client:
            return await (client.health() if health else client.activation([-1], "abs"))

    def python(address, health, access):
        try:
            if request.param == "asyncio":
                assert asyncio.run(asynchronous(address, health, access)) == 1
            else:
                with convserve.Client(address, **access) as client:
                    assert (client.health() if health else client.activation([-1], "abs")) == 1
        except convserve.Error as error:
            return str(error)
        return "ok"

    def command(address, health, access):
        np.save(tmp_path / "x.npy", np.float32([-1]))
        words = ["health"] if health else ["activation", "x.npy", "abs", "-o", "y.npy"]
        for name, value in access.items():
            if name == "token":
                (tmp_path / "token").write_bytes(value.encode())
                name, value = "token-file", "token"
            words += [f"--{name.replace('_', '-')}"] + [value] * (value is not True)
        result = cli("--server", address, *words, check=False)
        assert len(result.stderr.splitlines()) == (result.returncode != 0), result.stderr
        return result.stderr or "ok"

    def run(address, health=False, **access):
        access |= {name: pem / access[name] for name in {"ca", "cert", "key"} & set(access)}
        outcome = (command if request.param == "command" else python)(address, health, access)
        assert_no_secret(outcome, pem)
        return outcome

    return run


@pytest.mark.parametrize("saved", SAVED_TOKENS)
def test_token_as_editors_save_it(guarded, call, saved):
    address = guarded(token=saved)
    assert {call(address, token=token) for token in SAVED_TOKENS} == {"ok"}


def test_only_health_needs_no_token(guarded, call):
    address = guarded(token=TOKEN)
    assert call(address, health=True) == "ok"
    assert "token" in call(address)
    for wrong in TOKEN[:-1], TOKEN + "x", TOKEN[:-1] + "E":
        assert "token" in call(address, token=wrong)


def test_every_method_needs_the_token(guarded):
    service = convserve.v1.convserve_pb2.DESCRIPTOR.services_by_name["ConvService"]
    with grpc.insecure_channel(guarded(token=TOKEN)) as channel:
        for method in service.methods:
            for header in None, TOKEN, f"Basic {TOKEN}", "Bearer":
                with pytest.raises(grpc.RpcError) as failure:
                    channel.unary_unary(f"/{service.full_name}/{method.name}")(
                        b"", metadata=[("authorization", header)] if header else []
                    )
                assert failure.value.code() == grpc.StatusCode.UNAUTHENTICATED, method.name


def test_tls(guarded, call):
    address = guarded(tls="server")
    assert call(address, ca="ca.pem") == "ok"
    assert "handshake failed" in call(address, ca="other.pem")
    assert "no server is available" in call(address)


def test_tls_with_the_default_authorities_refuses_a_private_one(guarded, call):
    assert "handshake failed" in call(guarded(tls="server"), tls=True)


def test_certificate_must_name_the_host(guarded, call):
    outcome = call(guarded(tls="elsewhere"), ca="ca.pem")
    assert "not in peer certificate" in outcome or "Hostname Verification" in outcome


def test_tls_never_falls_back_to_plain_text(call, scripted):
    plain = scripted()
    assert "handshake failed" in call(plain.address, ca="ca.pem", token=TOKEN)
    assert plain.calls == []


def test_mutual_tls_with_a_token(guarded, call):
    address = guarded(tls="server", mutual=True, token=TOKEN)
    known = {"ca": "crlf-ca.pem", "cert": "crlf-client.pem", "key": "crlf-client.key"}
    stranger = {"ca": "ca.pem", "cert": "stranger.pem", "key": "stranger.key"}
    assert call(address, token=TOKEN, **known) == "ok"
    assert "token" in call(address, **known)
    assert "no server is available" in call(address, token=TOKEN, ca="ca.pem")
    assert "no server is available" in call(address, token=TOKEN, **stranger)


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        ({"token": "\r\n"}, "the token is empty"),
        ({"token": f"{TOKEN}\nx-injected: 1"}, "one line"),
        ({"token": f"{TOKEN}é"}, "ASCII"),
        ({"ca": "missing.pem"}, "missing.pem: No such file"),
        ({"ca": "ca.key"}, "ca.key holds no PEM certificate"),
        ({"cert": "client.pem"}, "both cert and key"),
        ({"key": "client.key"}, "both cert and key"),
        ({"cert": "client.key", "key": "client.pem"}, "client.key holds no"),
        ({"cert": "client.pem", "key": "server.key"}, "server.key is not the unencrypted PEM key"),
        ({"cert": "client.pem", "key": "encrypted.key"}, "is not the unencrypted PEM key"),
    ],
)
def test_unusable_credentials_are_named(call, dead_address, access, cause):
    assert cause in call(dead_address, **access)


def test_python_does_not_echo_a_key_given_in_place_of_a_path(pem, dead_address):
    with pytest.raises(convserve.Error, match="key must be a file's path") as failure:
        convserve.Client(
            dead_address, cert=pem / "client.pem", key=(pem / "client.key").read_text()
        )
    assert_no_secret(str(failure.value), pem)


# None of these is dialled: the client refuses before it connects.
@pytest.mark.parametrize(
    "host", ["replica.test", "127.0.0.1.test", "localhost.test", "127.0.0.256"]
)
def test_a_token_does_not_leave_the_machine_without_tls(call, dead_address, host):
    assert f"to {host}:1 in the clear" in call(f"{dead_address},{host}:1", token=TOKEN)


def test_a_token_may_cross_a_link_that_is_said_to_be_private(call, guarded):
    # This is loopback too, in a spelling that the clients do not know for it.
    address = guarded(token=TOKEN).replace("127.0.0.1", "[::ffff:127.0.0.1]")
    assert "in the clear" in call(address, token=TOKEN)
    assert call(address, token=TOKEN, private_link=True) == "ok"


def test_a_token_for_loopback_goes_through_no_proxy(guarded, cli, dead_address, monkeypatch):
    address = guarded(token=TOKEN).replace("127.0.0.1", "LocalHost")
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("grpc_proxy", f"http://{dead_address}")
    assert cli("--server", address, "health", check=False).returncode == 1
    assert cli("--server", address, "--token-file", "server-token", "health").returncode == 0
    with convserve.Client(address, token=TOKEN) as client:
        assert client.health()
