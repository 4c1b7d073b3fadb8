"""Counts bytes on their way. gRPC shows only whole messages, which a slow link takes long over."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
import struct
import sys

# Where Linux's `struct tcp_info` has tcpi_bytes_acked and tcpi_bytes_received.
_COUNTS = struct.Struct("120xQQ")


def bytes_exchanged(host: str, port: int) -> int:
    """Over this process's open TCP connections to a numeric address. Zero if that is unknown."""
    if sys.platform != "linux":
        return 0
    total = 0
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError, ValueError, struct.error):
                total += _count(int(name), host, port)
    return total


def _count(descriptor: int, host: str, port: int) -> int:
    # With this type, Python leaves the descriptor's mode alone whatever the default timeout.
    kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
    borrowed = socket.socket(socket.AF_INET6, kind, 0, descriptor)
    try:
        info = borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _COUNTS.size)
        peer = borrowed.getpeername()
    finally:
        borrowed.detach()
    return sum(_COUNTS.unpack(info)) if (_ip(peer[0]), peer[1]) == (_ip(host), port) else 0


def _ip(host: str) -> object:
    """gRPC reaches IPv4 through IPv6 sockets."""
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address
