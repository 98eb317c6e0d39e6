"""The last lines of a server's console, from a boot that has not come up."""

from temper.clients import console_lines
from temper.clients.kubernetes import Kube
from temper.clients.records import Records
from temper.rules.hosts.console_text import spelled_out
from temper.rules.hosts.console_watch import still_matters
from temper.state.console import ConsoleLines as ConsoleLines
from temper.state.record import HostRecord


async def last_lines(kube: Kube, namespace: str, host: str) -> ConsoleLines | None:
    """None if none are kept, as after a boot that went well. They are in a Secret, so a KubeError may have 403."""
    kept = await console_lines.load(kube, namespace, host)
    record = await Records(kube).get(HostRecord, namespace, host) if kept else None
    if kept is None or record is None or not still_matters(kept.boot, record.spec):
        return None
    return kept.model_copy(update={"lines": [spelled_out(line) for line in kept.lines]})
