"""`temper host configure`."""

from temper.cli.connection import with_kube
from temper.cli.options import HostName, Namespace, Yes, confirm, pending
from temper.cli.output import say


def configure(name: HostName, namespace: Namespace = None, yes: Yes = False) -> None:
    """Bring a free server to its profile, and leave it off. It asks before a flash, and before RAID erases a drive."""
    from temper.commands import configure
    from temper.rules.hosts import data_disks, raid
    from temper.rules.hosts.identity import namespace_flag

    seen = with_kube(lambda kube: configure.preview(kube, namespace or kube.default_namespace, name))
    for change in [*seen.changes, *raid.in_values(seen.raid)]:
        say(str(change))
    if not (seen.changes or seen.raid):
        print("No difference is known. Its BMC is read once more, and the server is started only if that shows one.")
    facts, risks = seen.target.facts, []
    if seen.flashes:
        risks.append(f"Firmware will be written to Host {name}. A flash that has begun cannot be stopped.")
    if seen.raid:
        if facts and facts.hold:
            say(f"Host {name} is Held: {facts.hold.problem.message}")
        risks.append(f"ALL that is on those volumes and drives of Host {name} will be ERASED.")
        risks += [data_disks.describe(facts.kept, seen.target.host.namespace)] if facts and facts.kept else []
    if risks:
        confirm(" ".join(risks), yes=yes)
    begun = with_kube(lambda kube: configure.begin(kube, seen))
    follow = f"`temper why host/{name}{namespace_flag(seen.target.host)}` says how far that is."
    print(f"Host {name} is being configured. {follow}" if begun else pending("host"))
