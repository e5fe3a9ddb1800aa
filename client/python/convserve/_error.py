"""The one exception that the package raises."""

import grpc


class Error(Exception):
    """A failed call. `code` says what kind of failure it was, and `str(error)` names the cause.

    `request_id` finds the call in the server's log. It is None if no server refused the call.
    """

    def __init__(self, code: grpc.StatusCode, message: str, request_id: str | None = None) -> None:
        # Both go to the base class, so that the error survives pickling between processes.
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.request_id = request_id

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> Error:
    """Bad input that is caught before it is sent gets the code that the server would give."""
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)
