"""The registries' mirror configuration, as OpenShift generates it for its own nodes."""

import tomllib

from pydantic import Field

from temper.api.base import Kind, Model, Object
from temper.rules.machines.data_urls import decoded

MACHINE_CONFIG_NAME = "99-master-generated-registries"
REGISTRIES_CONF = "/etc/containers/registries.conf"


class _Contents(Model):
    source: str | None = None
    compression: str | None = None


class _File(Model):
    path: str = ""
    contents: _Contents = Field(default_factory=_Contents)


class _Storage(Model):
    files: list[_File] = Field(default_factory=list)


class _Ignition(Model):
    storage: _Storage = Field(default_factory=_Storage)


class _Spec(Model):
    config: _Ignition | None = None


class MachineConfig(Object):
    """It has no namespace."""

    KIND = Kind("MachineConfig", "machineconfigs", "machineconfiguration.openshift.io/v1")

    spec: _Spec = Field(default_factory=_Spec)


def registries_conf(machine_config: MachineConfig | None) -> str | None:
    """The text of registries.conf, or None if it names no mirror. A ValueError says what is wrong with it."""
    config = machine_config.spec.config if machine_config else None
    found = next((file for file in config.storage.files if file.path == REGISTRIES_CONF), None) if config else None
    if found is None:
        return None
    try:
        text = decoded(found.contents.source or "", found.contents.compression).decode()
        registries = tomllib.loads(text).get("registry", [])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"MachineConfig {MACHINE_CONFIG_NAME} has an unreadable {REGISTRIES_CONF}: {error}") from None
    mirrored = isinstance(registries, list) and any(
        isinstance(registry, dict) and registry.get("mirror") for registry in registries
    )
    return text if mirrored else None
