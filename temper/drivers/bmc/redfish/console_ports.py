"""The ways to a server's serial console that its BMC says it has. IPMI comes first, since it needs no host key."""

from temper.api.base import Json
from temper.drivers.bmc.redfish.extras import Extras, if_told, text
from temper.drivers.bmc.redfish.system import System
from temper.state.console import ConsolePort

VENDORS = {
    ("dell",): ("console com2", ["\x1c"]),
    ("hpe", "hp"): ("vsp", ["\x1b("]),
    ("lenovo",): ("console 1", ["\x1b("]),
    ("cisco",): ("connect host", ["\x18"]),
    ("supermicro",): (None, ["\x1bt", "\x1bT"]),
}
"""The command that leads from each BMC's SSH prompt to the console, and the keys that lead back."""


def read(extras: Extras, system: System) -> list[ConsolePort]:
    return if_told(lambda: _ports(system, system.json.get("SerialConsole") or _from_manager(extras, system))) or []


def _from_manager(extras: Extras, system: System) -> Json:
    """Before 2020 Redfish told of the console there. This puts it in the newer form."""
    manager = next(iter(system.managers), {})
    console = manager.get("SerialConsole") or {}
    ways = {"IPMI", "SSH"}.intersection(console.get("ConnectTypesSupported") or [])
    servers = (manager.get("Links") or {}).get("ManagerForServers") or []
    if not (console.get("ServiceEnabled") and ways) or len(servers) > 1:  # it does not say whose console it is
        return {}
    protocols = extras.page(manager.get("NetworkProtocol"))
    return {
        way: {"ServiceEnabled": told.get("ProtocolEnabled"), "Port": told.get("Port"), "SharedWithManagerCLI": True}
        for way in ways
        if (told := protocols.get(way))
    }


def _ports(system: System, console: Json) -> list[ConsolePort]:
    ipmi, ssh, ports = console.get("IPMI") or {}, console.get("SSH") or {}, []
    if ipmi.get("ServiceEnabled") is True:
        ports.append(ConsolePort(protocol="IPMI", port=_port(ipmi)))
    if ssh.get("ServiceEnabled") is True:
        usual, hot_keys = next((known for names, known in VENDORS.items() if system.is_made_by(*names)), (None, []))
        # OpenBMC does not say so, but gives the console a port of its own.
        is_shared = ssh.get("SharedWithManagerCLI", bool(ssh.get("ConsoleEntryCommand")) or _port(ssh) in (None, 22))
        if not is_shared:
            ports.append(ConsolePort(protocol="SSH", port=_port(ssh)))
        elif command := text(ssh.get("ConsoleEntryCommand")) or usual:
            ports.append(ConsolePort(protocol="SSH", port=_port(ssh), command=command, hot_keys=hot_keys))
    return ports


def _port(service: Json) -> int | None:
    port = service.get("Port")
    return port if type(port) is int and 0 < port < 2**16 else None
