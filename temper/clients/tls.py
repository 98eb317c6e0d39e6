"""Which certificates Temper's clients accept, under any Python."""

import ssl
from pathlib import Path

from temper.api.problems import UserError


def lenient(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Turns off Python 3.13's strict mode, which refuses a plain `openssl req -x509` CA, and many BMCs and clusters.

    Their signatures, names and dates are checked all the same.
    """
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls


def certificates_in(ca_file: Path) -> str:
    """Without the text around them: Python's `ssl` refuses a CA with a BOM or a comment in UTF-8."""
    from cryptography import x509  # slow to load, and most commands do without
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        authorities = x509.load_pem_x509_certificates(ca_file.read_bytes())
    except ValueError:
        raise UserError(f"--gateway-ca-file must hold certificates in PEM form. Correct {ca_file}.") from None
    return "".join(authority.public_bytes(Encoding.PEM).decode() for authority in authorities)
