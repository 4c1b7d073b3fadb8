"""Reads TLS files, and finds out why a handshake fails. This module needs no gRPC."""

from __future__ import annotations

import codecs
import functools
import socket
import ssl
from typing import Any, NamedTuple

from tensorwell._server import Server


class Tls(NamedTuple):
    roots: bytes | None
    key: bytes | None
    chain: bytes | None
    server_name: str | None


def read_tls(server: Server) -> Tls:
    paths = server.tls_ca, server.tls_key, server.tls_cert
    # gRPC's own TLS library finds no certificate after a byte-order mark.
    roots, key, chain = (
        None if path is None else path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in paths
    )
    tls = Tls(roots, key, chain, server.tls_server_name)
    _check_tls_files(tls, *paths)
    return tls


@functools.lru_cache(maxsize=64)
def _check_tls_files(_contents: Tls, ca: Any, key: Any, cert: Any) -> None:
    """gRPC would report a broken file only as a failure to connect."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca is not None:
            context.load_verify_locations(ca)
    except ssl.SSLError:
        raise ValueError(f"tls_ca {str(ca)!r} holds no certificate; give a PEM file") from None
    try:
        if cert is not None:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise ValueError(
            f"tls_cert {str(cert)!r} and tls_key {str(key)!r} are not a pair; give PEM files of a "
            "certificate and its unencrypted key"
        ) from None


def explain_handshake(connection: socket.socket, tls: Tls, server_name: str) -> str:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if tls.roots is None:
        context.load_default_certs()
    else:
        context.load_verify_locations(cadata=tls.roots.decode("ascii", errors="ignore"))
    try:
        context.wrap_socket(connection, server_hostname=server_name).close()
    except ssl.SSLCertVerificationError as error:
        reason = error.verify_message.rstrip(".")
        return f"its certificate is refused ({reason}); check tls_ca and tls_server_name"
    except OSError:
        return "it listens, but fails the TLS handshake; check that it has TLS, and tls_cert"
    if tls.roots is None:  # The system's authorities, which the probe trusts, need not be gRPC's.
        return "it has TLS, but does not answer; check tls_ca, and whether it needs tls_cert"
    return "it has TLS, but does not answer; check whether it needs, and trusts, tls_cert"
