"""A certificate authority that lasts as long as a test."""

import ssl
import subprocess
import tempfile
from pathlib import Path

_REQUEST = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class Authority:
    def __init__(self, folder):
        self._folder = Path(tempfile.mkdtemp(prefix="authority-", dir=folder))
        self.certificate, self._key = self._make("authority", "-addext", "keyUsage=keyCertSign")

    def issue(self, name, address=None):
        """The paths of a certificate and its key, for a client or for a server at `address`."""
        flags = ["-CA", self.certificate, "-CAkey", self._key]
        flags += ["-addext", "basicConstraints=CA:FALSE"]
        if address:
            flags += ["-addext", f"subjectAltName=IP:{address}"]
        return self._make(name, *flags)

    def trust(self):
        return ssl.create_default_context(cafile=self.certificate)

    def _make(self, name, *flags):
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        files = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
        subprocess.run([*_REQUEST.split(), *files, *flags], capture_output=True, check=True)
        return certificate, key
