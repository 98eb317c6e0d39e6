"""Which certificates Temper's clients accept, under any Python."""

import ssl


def lenient(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Python 3.13 refuses a CA as plain `openssl req -x509` makes it, and the certificates of many BMCs and clusters.

    Their signatures, names and dates are checked all the same.
    """
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
