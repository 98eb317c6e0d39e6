"""`temper host configure`."""

from temper.cli.connection import with_kube
from temper.cli.options import HostName, Namespace, Yes, confirm, pending
from temper.cli.output import say


def configure(name: HostName, namespace: Namespace = None, yes: Yes = False) -> None:
    """Bring a free server to its profile's BIOS settings and firmware, and leave it off. It asks before a flash."""
    from temper.commands import configure
    from temper.rules.hosts.identity import namespace_flag

    seen = with_kube(lambda kube: configure.preview(kube, namespace or kube.default_namespace, name))
    for change in seen.changes:
        say(str(change))
    if not seen.changes:
        print("No difference is known. Its BMC is read once more, and the server is started only if that shows one.")
    if seen.flashes:
        confirm(f"Firmware will be written to Host {name}. A flash that has begun cannot be stopped.", yes=yes)
    begun = with_kube(lambda kube: configure.begin(kube, seen))
    follow = f"`temper why host/{name}{namespace_flag(seen.target.host)}` says how far that is."
    print(f"Host {name} is being configured. {follow}" if begun else pending("host"))
