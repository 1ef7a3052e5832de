"""The certificates with which a sandbox's proxy speaks HTTPS, and making programs trust them.

The authority's key exists only in this Python's memory, and only sandboxed steps are told of it.
"""

from __future__ import annotations

import ssl
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import trustme

FILE_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, and so urllib and httpx
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
)
_LOCK = threading.Lock()  # two sandboxes that open at once must get the same authority


@cache
def _authority() -> trustme.CA:
    import trustme

    return trustme.CA(organization_name="lobster-nb sandbox")


def write_trust(folder: Path) -> dict[str, str]:
    """Write the authority's certificate there, and give the variables that point programs to it."""
    certificate, wget_settings = folder / "authority.pem", folder / "wgetrc"
    with _LOCK:
        certificate.write_bytes(_authority().cert_pem.bytes())
    wget_settings.write_text(f"ca_certificate = {certificate}\n", encoding="utf-8")
    return dict.fromkeys(FILE_VARIABLES, str(certificate)) | {"SYSTEM_WGETRC": str(wget_settings)}


@lru_cache(maxsize=256)
def context_for(host: str) -> ssl.SSLContext:
    """What a server needs to pass for this host."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _certificate_for(host).configure_cert(context)
    return context


def _certificate_for(host: str) -> trustme.LeafCert:
    """trustme refuses names that clients take, such as `my_api`. Those are written in afterwards."""
    import trustme
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    with suppress(ValueError):
        return _authority().issue_cert(host)
    leaf = _authority().issue_cert("host.invalid")
    model = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    builder = x509.CertificateBuilder(
        model.issuer,
        model.subject,
        model.public_key(),
        model.serial_number,
        model.not_valid_before_utc,
        model.not_valid_after_utc,
    )
    for extension in model.extensions:
        value = extension.value
        if isinstance(value, x509.SubjectAlternativeName):
            value = x509.SubjectAlternativeName([x509.DNSName(host)])
        builder = builder.add_extension(value, extension.critical)
    key = serialization.load_pem_private_key(_authority().private_key_pem.bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    signed = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return trustme.LeafCert(leaf.private_key_pem.bytes(), signed, [])
