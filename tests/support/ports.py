"""Ports for programs that must be told where to listen."""

import socket


class ReservedPort(socket.socket):
    """A loopback port that the kernel gives to nobody else until this is closed.

    It refuses connections, because it is bound but does not listen. Linux lets a program that
    names the port and sets SO_REUSEADDR, as servers do, listen there any number of times.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.bind(("127.0.0.1", 0))
        self.number: int = self.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"
