"""One line for each event, whatever callers send."""

import json
import re

AWKWARD = 'a\nb\r"c" \\n \x1b[31m {} %v é \u2028'


def fail(plain, **metadata):
    request = {"input": {"values": [1]}, "attributes": {"activation": {"name": AWKWARD}}}
    error = plain.failure("Activation", request, list(metadata.items()))
    return dict(error.trailing_metadata())["convserve-request-id"], error.details()


def lines_after_start(plain):
    assert plain.server.stop() == 0
    lines = plain.server.log().splitlines()
    return lines[next(i for i, line in enumerate(lines) if "listening on" in line) + 1 :]


def test_a_failure_is_one_line_under_the_id_that_its_caller_gets(start_plain):
    plain = start_plain()
    plain.check_a_good_call()
    first, _ = fail(plain, **{"x-request-id": 'job 7" code="OK'})
    second, _ = fail(plain)
    assert first != second
    failed, _, draining, stopped = lines_after_start(plain)
    assert re.match(rf'\S+Z info call failed request_id="{first}" ', failed)
    assert 'caller_id="job 7\\" code=\\"OK" op="activation"' in failed
    assert 'code="INVALID_ARGUMENT" error="activation name is' in failed
    assert failed.isprintable()
    assert "draining" in draining
    assert stopped.endswith("stopped")


def test_a_traces_id_is_logged_if_its_header_is_well_formed(start_plain):
    plain = start_plain()
    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    for header in [f"00-{trace}-{parent}-01", f"00-{trace}", f"00-{'0' * 32}-{parent}-01", "x"]:
        fail(plain, traceparent=header)
    assert re.findall(r'trace_id="(.*?)"', "".join(lines_after_start(plain))) == [trace]


def test_every_line_of_the_json_format_parses(start_plain):
    plain = start_plain("--log-format", "json", "--log-level", "debug")
    plain.check_a_good_call()
    request_id, details = fail(plain)
    plain.server.stop()
    events = [json.loads(line) for line in plain.server.log().splitlines()]
    assert all({"time", "level", "message"} <= event.keys() for event in events)
    succeeded, failed = (event for event in events if "request_id" in event)
    assert (succeeded["level"], succeeded["code"]) == ("debug", "OK")
    assert (failed["request_id"], failed["error"]) == (request_id, details)
