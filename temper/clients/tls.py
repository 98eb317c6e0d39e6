"""Which certificates Temper's clients accept, under any Python."""

import ssl


def lenient(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Turns off Python 3.13's strict mode, which refuses a plain `openssl req -x509` CA, and many BMCs and clusters.

    Their signatures, names and dates are checked all the same.
    """
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
