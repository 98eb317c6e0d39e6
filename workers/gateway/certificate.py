"""The gateway's certificate, which may be renewed while it runs."""

import asyncio
import ssl
from collections.abc import Callable

import structlog

from temper.api.problems import UserError
from temper.runtime.settings import GatewaySettings
from workers.gateway.contact import Contact

log = structlog.get_logger()

POLL_SECONDS = 10
_UNUSABLE = "--tls-cert-file and --tls-key-file must hold a PEM certificate and its own key."


class Certificate:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self._files = settings.tls_cert_file, settings.tls_key_file
        self._loaded: list[bytes] = []
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._load()

    async def keep_renewed(self, on_renewal: Callable[[Contact], None]) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if self._load():
                    on_renewal(self.contact)
                    log.info("renewed the certificate")
            except UserError as error:
                log.warning("keeping the old certificate", error=str(error))

    def _load(self) -> bool:
        """Returns whether the files have changed."""
        try:
            content = [file.read_bytes() for file in self._files]
            if content == self._loaded:
                return False
            # A trial first: a context that is given a certificate with the wrong key is left with no key at all.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self._files, password=b"")
            contact = Contact.of(self._settings)
            self.tls.load_cert_chain(*self._files, password=b"")
        except (OSError, ValueError):
            raise UserError(_UNUSABLE) from None
        self.contact, self._loaded = contact, content
        return True
