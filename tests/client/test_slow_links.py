"""A transfer may outlast the clients' pings, which queue behind it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import convserve
from relay import Relay


def test_half_a_minute_of_request_or_reply_arrives_at_the_first_try(start_server, cli, tmp_path):
    address = start_server().address
    side = 900
    small, large = np.ones((1, 1, 1), "f"), np.ones((1, side, side), "f")

    def python(link, x, amount):
        with convserve.Client(link) as client:
            return client.pad(x, right=amount, bottom=amount, value=1)

    def command(link, x, amount):
        np.save(tmp_path / f"x{amount}.npy", x)
        sides = f"--right={amount}", f"--bottom={amount}", "--value=1"
        cli("pad", f"x{amount}.npy", *sides, "-o", f"y{amount}.npy", "--server", link)
        return np.load(tmp_path / f"y{amount}.npy")

    def check(call, x, amount, expected):
        with Relay(address, 0.02, large.nbytes * 8 / 32) as relay:
            np.testing.assert_array_equal(call(relay.address, x, amount), expected)
            assert relay.up.passed + relay.down.passed < 1.02 * large.nbytes

    ways = (small, side - 1, large), (large, 1 - side, small)
    with ThreadPoolExecutor(4) as threads:
        checks = [threads.submit(check, call, *way) for call in (python, command) for way in ways]
    for one in checks:
        one.result()
