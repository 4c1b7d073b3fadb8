"""What the failure of one call to one replica means."""

from __future__ import annotations

import enum
import re

import grpc

_Code = grpc.StatusCode

# CANCELLED is an eviction. INTERNAL and UNKNOWN are what gRPC makes of a broken connection.
_PASSING = {
    _Code.ABORTED,
    _Code.CANCELLED,
    _Code.DATA_LOSS,
    _Code.DEADLINE_EXCEEDED,
    _Code.INTERNAL,
    _Code.UNAVAILABLE,
    _Code.UNKNOWN,
}
# gRPC tells of an answer that is not gRPC's only in these words. A server's own message may have
# them too, but only where it quotes a user's text.
_HTTP_STATUS = re.compile(r"^[^\"']*Received http2 header with status: (\d{3})")
# All that grpcio says of an error page that arrived before it had asked for the headers.
_BARE_PAGE = "Data frame with END_STREAM flag received"
_ITEM = re.compile(r"tensors\[(\d+)\]: ")
_MAX_MESSAGE_LENGTH = 2000


class Kind(enum.Enum):
    PASSING = enum.auto()
    DAMAGE = enum.auto()
    SILENCE = enum.auto()
    # A proxy's answer, whose status was lost. Asking again is likely to get it.
    UNEXPLAINED = enum.auto()
    # This replica cannot serve the read, but another may. It may lack only the method.
    UNSUPPORTED = enum.auto()
    # The rest end the read, though a smaller batch may not be too large.
    TOO_LARGE = enum.auto()
    REFUSED = enum.auto()
    DENIED = enum.auto()


class Failure(Exception):
    """Never reaches the user as it is.

    Args:
        is_answer: It proves that something is there, though it be a proxy.
        item: In a batch, the tensor that is at fault.
    """

    def __init__(
        self, kind: Kind, message: str, is_answer: bool = True, item: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.is_answer = is_answer
        self.item = item


def no_answer(seconds: float) -> Failure:
    return Failure(Kind.SILENCE, f"no answer for {seconds:.4g} s", is_answer=False)


def judge(error: grpc.RpcError, is_admitted: bool = False) -> Failure:
    """`is_admitted` says that the call has had a response."""
    code = error.code()
    message = (error.details() or code.name)[:_MAX_MESSAGE_LENGTH]
    message = "".join(letter if letter.isprintable() else " " for letter in message)
    if status := _HTTP_STATUS.search(message):
        return _judge_proxy(int(status[1]))
    if code in _PASSING and not is_admitted and _BARE_PAGE in message:
        return Failure(
            Kind.UNEXPLAINED, "a proxy answers with a page that is not gRPC; see its log"
        )
    if code in _PASSING:
        return Failure(Kind.PASSING, message, is_answer=is_admitted)
    item = None
    if prefix := _ITEM.match(message):
        item, message = int(prefix[1]), message[prefix.end() :]
    if code == _Code.RESOURCE_EXHAUSTED:
        # Limits are checked first. Later, this is gRPC refusing a damaged message's length.
        return Failure(Kind.DAMAGE if is_admitted else Kind.TOO_LARGE, message, item=item)
    # The core has accepted the spec, so a server that calls it invalid is from an earlier release.
    if code in (_Code.UNIMPLEMENTED, _Code.INVALID_ARGUMENT):
        return Failure(Kind.UNSUPPORTED, f"{message} (upgrade it to this release)", item=item)
    if code in (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED):
        return Failure(Kind.DENIED, f"{message} (Server takes it as token or token_file)")
    return Failure(Kind.REFUSED, message, item=item)


def _judge_proxy(status: int) -> Failure:
    if status == 404:
        kind, advice = Kind.UNSUPPORTED, "check the address, and that it has a route for gRPC"
    elif status == 413:
        kind, advice = Kind.TOO_LARGE, "raise its limit on the size of a request"
    elif status in (401, 403):
        kind, advice = Kind.DENIED, "check the credentials that it needs"
    elif status in (408, 429):
        kind, advice = Kind.PASSING, "check its timeouts and rate limits"
    elif status >= 500:
        kind, advice = Kind.PASSING, "check the servers behind it"
    else:
        kind, advice = Kind.REFUSED, "check that it passes gRPC on"
    return Failure(kind, f"a proxy answers with HTTP status {status}; {advice}")
