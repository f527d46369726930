"""A certificate authority that lasts for one test."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


def private_pem(key):
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


class Authority:
    _NAME = "Test authority"

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(self._NAME, self._key, x509.BasicConstraints(ca=True, path_length=0))

    def issue(self, host):
        """A certificate and its key, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        return self._sign(host, key, x509.SubjectAlternativeName([x509.DNSName(host)])), private_pem(key)

    def server_context(self, host, folder):
        (file := folder / f"{host}.pem").write_text("".join(self.issue(host)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        return context

    def _sign(self, subject, key, extension):
        names = [x509.Name.from_rfc4514_string(f"CN={it}") for it in (self._NAME, subject)]
        validity = [datetime.now(UTC) + timedelta(days) for days in (-1, 1)]
        builder = x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), *validity)
        signed = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(_PEM).decode()
