"""A certificate authority for tests, by way of the openssl command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from integration.harness.support import run, unique

LOOPBACK = ("DNS:localhost", "IP:127.0.0.1", "IP:::1")
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")


@dataclass(frozen=True)
class Certificate:
    """PEM files. `bundle` holds the key and then the certificate, as a Java key store wants."""

    cert: Path
    key: Path
    bundle: Path


class Authority:
    """The authority kept in `folder`, which is made if it is not there. Peers trust `cert`.

    With a `parent` it is an intermediate one.
    """

    def __init__(self, folder: Path, parent: "Authority | None" = None) -> None:
        self.folder = folder
        self.cert = folder / "ca.pem"
        self.key = folder / "ca.key"
        if not self.cert.exists():
            folder.mkdir(parents=True, exist_ok=True)
            signer = ["-CA", parent.cert, "-CAkey", parent.key] if parent else []
            run(
                ["openssl", "req", "-x509", *NEW_KEY, "-days", 30, "-subj", f"/CN={unique('ca')}"]
                + ["-addext", "keyUsage=critical,keyCertSign", *signer]
                + ["-keyout", self.key, "-out", self.cert]
            )

    def as_intermediate(self, parent: "Authority") -> Path:
        """This authority's certificate, signed by `parent` in place of itself."""
        signed = parent.folder / f"{unique('intermediate')}.pem"
        run(
            ["openssl", "x509", "-in", self.cert, "-CA", parent.cert, "-CAkey", parent.key]
            + ["-out", signed]
        )
        return signed

    def issue(
        self, name: str, hosts: Sequence[str] = LOOPBACK, days: int = 30, subject: str = ""
    ) -> Certificate:
        """A certificate for CN=`name`, as server or client. With `days=-1` it has expired.

        `subject`, such as /O=Example/CN=billing, takes the place of the name.
        """
        stem = self.folder / unique("leaf")
        issued = Certificate(*(stem.with_suffix(end) for end in (".pem", ".key", ".bundle")))
        names = ["-addext", f"subjectAltName={','.join(hosts)}"] if hosts else []
        request = run(
            ["openssl", "req", "-new", *NEW_KEY, "-keyout", issued.key]
            + ["-utf8", "-subj", subject or f"/CN={name}"]
            + ["-addext", "extendedKeyUsage=serverAuth,clientAuth", *names]
        )
        run(
            ["openssl", "x509", "-req", "-CA", self.cert, "-CAkey", self.key, "-days", days]
            + ["-copy_extensions", "copy", "-out", issued.cert],
            stdin=request.stdout,
        )
        issued.bundle.write_text(issued.key.read_text() + issued.cert.read_text())
        return issued
