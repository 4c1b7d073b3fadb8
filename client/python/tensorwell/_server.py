"""How to reach servers. This module needs no gRPC."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from tensorwell import _core


class ServerError(RuntimeError):
    """A failure that trying again cannot mend: a limit, an old server, or one that disagrees."""


class Server:
    """One or more replicas of the service, and how to call them. It holds no connection.

    Files are read where a call is made, so a pickle carries their paths and not their secrets.

    Args:
        addresses: "host:port" or "unix:PATH", several of those with commas, or a list of them.
        token: A bearer token. Without TLS it travels in the clear.
        token_file: A file that holds the token instead.
        tls: Use TLS, trusting gRPC's usual authorities. Any other `tls_` keyword implies it.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert: With `tls_key`, the PEM files of this client's identity, for mutual TLS.
        tls_server_name: The name that servers must prove. The default is their host.
        timeout: Seconds until a read raises TimeoutError, whatever its progress. None is no bound.
        connect_timeout: Seconds until a call gives up, if no server has ever answered.
        retry_timeout: Seconds from a failure until it gives up otherwise, if it makes no progress.
        silence_timeout: Seconds without a sign of life until a server has failed.
        chunk_bytes: The most data in one message. The default is the server's.
    """

    timeout: float | None = None  # Older pickles lack it.

    def __init__(
        self,
        addresses: str | Sequence[str],
        *,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        tls: bool = False,
        tls_ca: str | os.PathLike[str] | None = None,
        tls_cert: str | os.PathLike[str] | None = None,
        tls_key: str | os.PathLike[str] | None = None,
        tls_server_name: str | None = None,
        timeout: float | None = None,
        connect_timeout: float = 3,
        retry_timeout: float = 30,
        silence_timeout: float = 5,
        chunk_bytes: int = 0,
    ) -> None:
        if token is not None and token_file is not None:
            raise ValueError("token and token_file are both given; give one")
        if (tls_cert is None) != (tls_key is None):
            raise ValueError("only one of tls_cert and tls_key is given; give both, or neither")
        if not 0 <= _number(chunk_bytes) < 2**64:
            raise ValueError(
                f"chunk_bytes is {chunk_bytes!r}; give a number of bytes, or 0 for the default"
            )
        self.addresses = _parse_addresses(addresses)
        self._token = None if token is None else _checked_token(token)
        self.token_file = _absolute("token_file", token_file)
        self.tls = tls or any(value is not None for value in (tls_ca, tls_cert, tls_server_name))
        self.tls_ca = _absolute("tls_ca", tls_ca)
        self.tls_cert = _absolute("tls_cert", tls_cert)
        self.tls_key = _absolute("tls_key", tls_key)
        self.tls_server_name = tls_server_name
        self.timeout = None if timeout is None else _seconds("timeout", timeout)
        self.connect_timeout = _seconds("connect_timeout", connect_timeout)
        self.retry_timeout = _seconds("retry_timeout", retry_timeout)
        self.silence_timeout = _seconds("silence_timeout", silence_timeout)
        self.chunk_bytes = int(chunk_bytes)

    def __repr__(self) -> str:
        return f"<tensorwell.Server {','.join(self.addresses)}{' with TLS' if self.tls else ''}>"

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        token = self._token
        if self.token_file is not None:
            name = f"token_file {str(self.token_file)!r}"
            token = _core.parse_token(name, self.token_file.read_bytes())
        return () if token is None else (("authorization", f"Bearer {token}"),)


AnyServer: TypeAlias = Server | str | Sequence[str]


def as_server(server: AnyServer | None) -> Server | None:
    return server if server is None or isinstance(server, Server) else Server(server)


def _parse_addresses(addresses: str | Sequence[str]) -> tuple[str, ...]:
    lists = addresses if isinstance(addresses, Sequence) and addresses else [addresses]
    text = addresses if isinstance(addresses, str) else ",".join(map(str, lists))
    return tuple(_core.parse_servers(text.strip().encode(errors="replace")))


def _checked_token(token: str) -> str:
    if not isinstance(token, str):
        raise ValueError(f"token is of type {type(token).__name__}; give a str")
    return _core.parse_token("token", token.strip().encode(errors="surrogatepass"))


def _absolute(field: str, path: str | os.PathLike[str] | None) -> Path | None:
    if path is None:
        return None
    # The value is not quoted, because it may be a key.
    if not isinstance(path, str | os.PathLike) or "-----BEGIN " in str(path):
        raise ValueError(f"{field} is not a path; give the name of a file, not its contents")
    return Path(path).expanduser().absolute()


def _number(value: float) -> float:
    """NaN, which is in no range, for anything but a number."""
    try:
        return math.nan if math.isnan(value) else value
    except (TypeError, OverflowError):
        return math.nan


def _seconds(field: str, value: float) -> float:
    if not _number(value) > 0:
        raise ValueError(f"{field} is {value!r}; give a positive number of seconds, or math.inf")
    return float(value)
