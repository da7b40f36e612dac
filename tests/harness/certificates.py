"""A throwaway certificate authority."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self, folder, name="ca"):
        self.folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.certificate, self.key = self._write(name, self._name, self._key, x509.BasicConstraints(True, None))

    def server(self, name):
        names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("api.cluster.test")]
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        return self._write(name, subject, ec.generate_private_key(ec.SECP256R1()), x509.SubjectAlternativeName(names))

    def administrator(self, name, key=None):
        parts = [(NameOID.ORGANIZATION_NAME, "system:masters"), (NameOID.COMMON_NAME, name)]
        subject = x509.Name([x509.NameAttribute(*part) for part in parts])
        key = key or ec.generate_private_key(ec.SECP256R1())
        return self._write(name, subject, key, x509.BasicConstraints(False, None))

    def _write(self, name, subject, key, extension):
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        certificate = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        certificate = certificate.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        paths = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        pem = serialization.Encoding.PEM
        paths[0].write_bytes(certificate.public_bytes(pem))
        form = serialization.PrivateFormat.TraditionalOpenSSL
        paths[1].write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
        return paths
