"""Throwaway TLS certificates, made with the openssl command."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.programs import tool


@dataclass(frozen=True)
class Certificates:
    """PEM files. The server's certificate is valid for localhost and 127.0.0.1."""

    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path
    # A second authority, which nobody trusts, and a client that it vouches for.
    other_ca: Path
    other_client_cert: Path
    other_client_key: Path

    def server_flags(self, mutual: bool = False) -> list[str]:
        flags = ["--tls-cert", str(self.server_cert), "--tls-key", str(self.server_key)]
        return [*flags, "--tls-client-ca", str(self.ca)] if mutual else flags


def make_certificates(folder: Path) -> Certificates:
    def issue(name: str, issuer: str | None = None) -> tuple[Path, Path]:
        command = [tool("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        if issuer is not None:
            command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"]
            command += ["-addext", "basicConstraints=CA:FALSE"]
            command += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return folder / f"{name}.pem", folder / f"{name}.key"

    return Certificates(
        issue("ca")[0],
        *issue("server", "ca"),
        *issue("client", "ca"),
        issue("other-ca")[0],
        *issue("other-client", "other-ca"),
    )
