"""What a server must be told in order to reach this gateway and trust it."""

from dataclasses import dataclass
from typing import Self

from cryptography import x509

from temper.api.base import Json
from temper.api.problems import UserError
from temper.clients.tls import certificates_in
from temper.ramdisk.slot import BootIso
from temper.rules.network.network_config import without_bridges
from temper.runtime.settings import GatewaySettings


@dataclass(frozen=True)
class Contact:
    url: str
    ca: str
    """Empty: the public CAs."""
    valid: tuple[int, int]
    """When the gateway's certificates are valid, for the agent's clock. The present time would vary between ranges."""

    @classmethod
    def of(cls, settings: GatewaySettings) -> Self:
        ca = certificates_in(settings.gateway_ca_file) if settings.gateway_ca_file else ""
        if len(ca) > BootIso.ROOM_FOR_CA:
            raise UserError("--gateway-ca-file is too large to go into the boot ISO. Give only the gateway's own CA.")
        chain = x509.load_pem_x509_certificates(settings.tls_cert_file.read_bytes())
        begins = max(certificate.not_valid_before_utc for certificate in chain)
        ends = min(certificate.not_valid_after_utc for certificate in chain)
        return cls(settings.gateway_url, ca, (int(begins.timestamp()), int(ends.timestamp())))

    def for_first_boot(self, token: str) -> dict[str, str]:
        return {"url": self.url, "ca": self.ca, "token": token}

    def for_agent(self, credential: dict[str, str], network: Json | None) -> Json:
        return {"url": self.url, "ca": self.ca, **credential, "valid": self.valid, "network": without_bridges(network)}
