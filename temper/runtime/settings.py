"""Settings of the three processes, from flags, the environment or a file."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FilePath, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from temper.api.fields import Duration, Name, Quantity, Shaped, Site, Url
from temper.api.host import DEFAULT_SITE
from temper.api.plays import AnsibleSettings
from temper.clients.temporal_access import CaFile, TemporalAccess
from temper.runtime.guards import ReachSettings, SigningSettings, TrustSettings


def _over_tls(url: str) -> str:
    if not url.startswith("https://"):
        raise ValueError("must begin with https://")
    return url.rstrip("/")


def _listing(pattern: str, what: str) -> Shaped:
    return Shaped(rf"({pattern}( *, *{pattern})*)?", f"must be {what}, with commas between", 65536)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TEMPER_",
        env_ignore_empty=True,
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        cli_exit_on_error=False,
        use_attribute_docstrings=True,
    )

    config: Path | None = None
    """A YAML file whose keys are these flags' names. A flag or a TEMPER_* variable beats it."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    status_host: str = "127.0.0.1"
    """The address that the status port listens on."""
    status_port: int | None = Field(None, ge=1, le=65535)
    """Serves /metrics, /healthz and /readyz, over plain HTTP. Left out: off."""
    namespaces: Annotated[str, _listing("[a-z0-9][-a-z0-9]{0,62}", "names of namespaces")] = ""
    """Confines the process to these namespaces, and the locks in Temper's own. With commas between. Left out: all."""

    @property
    def served_namespaces(self) -> list[str]:
        """Empty if it serves all."""
        return sorted(set(self.namespaces.replace(",", " ").split()))


class TemporalSettings(Settings, TemporalAccess):
    model_config = Settings.model_config  # otherwise TemporalAccess's config would win

    otlp_endpoint: Url | None = None
    """Sends traces to this OpenTelemetry collector, such as http://collector:4318. Needs the extra `otel`."""
    temporal_trusted: Literal["true", "false"] = "true"
    """Whether all who can reach Temporal are trusted. If false, the process needs mTLS or an API key to start."""

    @model_validator(mode="after")
    def _has_login_or_trust(self) -> Self:
        if self.temporal_trusted == "false" and not self.has_login:
            raise ValueError(
                "Temporal is reached without mTLS or an API key, so whoever reaches it can reinstall any server. "
                "Give --temporal-cert-file and --temporal-key-file, or --temporal-api-key-file "
                "(to clusterctl: TEMPORAL_CERT_FILE and TEMPORAL_KEY_FILE, or TEMPORAL_API_KEY_FILE). "
                "If only trusted programs can reach it, give --temporal-trusted=true (TEMPORAL_TRUSTED=true)"
            )
        return self


class SiteSettings(Settings, SigningSettings, ReachSettings):  # type: ignore[misc]  # pydantic merges configs
    gateway_url: Annotated[Url, AfterValidator(_over_tls)]
    """Where this site's servers, BMCs and workers reach its gateway."""
    gateway_ca_file: CaFile | None = None
    """The CA of the gateway's certificate. Left out: the system's CAs."""


class HomeSettings(TemporalSettings):
    own_namespace: Name = "temper-system"
    """Temper's own namespace, which holds the locks on servers."""


class WatcherSettings(HomeSettings, ReachSettings):  # type: ignore[misc]  # pydantic merges configs
    """Watches Kubernetes, wakes the workflows, and keeps status."""

    namespace: Annotated[str, Shaped(r"[-a-z0-9]*", "must be the name of one namespace", 63)] = ""
    """Acts only on the objects of this namespace. Left out: on those of all."""
    watch_filter: Annotated[str, Shaped(r"[-A-Za-z0-9_.]*", "must be the value of a label", 63)] = ""
    """Of Cluster API's kinds, acts only on objects whose label cluster.x-k8s.io/watch-filter has this value."""
    leader_elect: bool = False
    """For replicas: works only while it holds a Lease in Temper's own namespace, and otherwise stands by."""
    power_poll_interval: Duration = "1m"
    """How often the BMC of a Host that has no machine is asked for its power."""
    watch_nodes: bool = True
    """Watches the Nodes of the cluster that Temper runs in. Off, it needs no rights to them."""
    watch_cluster_api: bool = True
    """Watches Cluster API's kinds, from when they appear. Off, it needs no rights to them."""
    watch_machine_configs: bool = True
    """Watches OpenShift's MachineConfigs, for registry mirrors. Off, it needs no rights to them."""

    @model_validator(mode="after")
    def _acts_within_reach(self) -> Self:
        if self.namespace and self.namespaces and self.namespace not in self.served_namespaces:
            raise ValueError(
                f"--namespace {self.namespace} is not among --namespaces. Add it, or leave one of them out"
            )
        return self


class WorkerSettings(HomeSettings, SiteSettings, AnsibleSettings, TrustSettings):  # type: ignore[misc]  # pydantic merges configs
    """Runs the workflows, and talks to one site's BMCs."""

    site: Site = DEFAULT_SITE
    """It serves the BMCs and machines of the Hosts that name this site."""
    gateway_replicas: Annotated[str, _listing(r"([-\w.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}", "HOST:PORT")] = ""
    """Where each replica behind --gateway-url is, so that all cache an image: HOST:PORT, with commas between. Every
    address of a HOST counts, as of a headless Service."""
    max_installs: int | None = Field(None, ge=1)
    """The most servers of the site that are being installed at once. Give all its workers the same. Left out: any."""
    max_power_ons: int | None = Field(None, ge=1)
    """The most servers of the site that are powered on within ten seconds. Likewise."""
    allow_local_cluster: bool = False
    """Lets classes of any trusted namespace have Nodes in the cluster that Temper runs in."""

    @property
    def replicas_of_gateway(self) -> list[str]:
        return self.gateway_replicas.replace(",", " ").split()


class GatewaySettings(SiteSettings):
    """Serves boot ISOs and images to one site's servers, and takes their reports."""

    listen_host: str = "0.0.0.0"
    """The address that it listens on."""
    listen_port: int = Field(8443, ge=1, le=65535)
    """The port on which it serves HTTPS."""
    tls_cert_file: FilePath
    """Its certificate, in PEM form, for the host of --gateway-url."""
    tls_key_file: FilePath
    """That certificate's key."""
    boot_iso: FilePath
    """The agent's ISO, with a slot for each boot's settings."""
    boot_iso_arm64: FilePath | None = None
    """The same for Arm servers. Left out: they get no agent."""
    cache_dir: Path
    """For images. It may be lost at any time."""
    cache_size: Quantity = "100Gi"
    """The most that --cache-dir holds: the converted images, and the files of the fetches under way."""
    image_ca_file: CaFile | None = None
    """A CA of image servers, trusted beside the system's."""
    network_boot: Literal["off", "proxy", "files"] = "off"
    """With `proxy` it answers beside the site's DHCP server, and hands out no address. With `files` it serves only
    TFTP and HTTP, and that DHCP server sends servers to it."""
    network_boot_address: IPv4Address | None = None
    """This computer's address on the network from which servers boot. It listens there for all of network boot."""
    network_boot_port: int = Field(8080, ge=1, le=65535)
    """The port on which it serves loaders and the agent, by plain HTTP."""
    dhcp_port: int = Field(67, ge=1, le=65535)
    """Firmware knows no other, so change this and the next two only behind something that forwards them."""
    pxe_port: int = Field(4011, ge=1, le=65535)
    """Where PXE firmware asks a proxy a second time."""
    tftp_port: int = Field(69, ge=1, le=65535)
    """Where it serves TFTP."""

    @model_validator(mode="after")
    def _has_address_to_boot_from(self) -> Self:
        if self.network_boot != "off" and (not self.network_boot_address or self.network_boot_address.is_unspecified):
            raise ValueError("--network-boot needs --network-boot-address: this computer's, on the servers' network")
        return self
