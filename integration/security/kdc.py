"""MIT's KDC, with a realm of its own on loopback."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from integration.harness import run, unique, wait_until

REALM = "HOLDFAST.TEST"
SBIN = Path("/usr/sbin")


class Kdc:
    """A process that is given `env` knows this realm alone, and asks no DNS."""

    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.config = folder, folder / "krb5.conf"
        self.env = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config)}
        self._process: subprocess.Popen[bytes] | None = None
        self.config.write_text(f"""[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
[realms]
{REALM} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
}}
[logging]
kdc = FILE:{folder}/kdc.log
""")
        run([SBIN / "kdb5_util", "create", "-s", "-P", "master"], env=self.env)

    def administer(self, *command: object) -> None:
        run([SBIN / "kadmin.local", *command], env=self.env)

    def keytab(self, principal: str) -> Path:
        """Makes the principal if it is new. Its earlier keytabs stay valid."""
        file = self.folder / f"{unique()}.keytab"
        known = run([SBIN / "kadmin.local", "listprincs", principal], env=self.env).stdout
        if not known:
            self.administer("addprinc", "-randkey", "+requires_preauth", principal)
        self.administer("ktadd", "-norandkey", "-k", file, principal)
        return file

    def credentials(self, user: str, lifetime_s: int = 3600) -> dict[str, object]:
        keytab = self.keytab(user)
        self.administer("modprinc", "-maxlife", f"{lifetime_s}s", user)
        return {
            "sasl.mechanism": "GSSAPI",
            "sasl.kerberos.principal": f"{user}@{REALM}",
            "sasl.kerberos.keytab": keytab,
        }

    def start(self) -> None:
        log = self.folder / "kdc.log"
        log.write_text("")
        self._process = subprocess.Popen(
            [SBIN / "krb5kdc", "-n"], env=self.env, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: "commencing operation" in log.read_text(), "the KDC")

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
        self._process = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        assert self._process, "the KDC is not running"
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
