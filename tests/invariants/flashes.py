"""Firmware is written only when someone asked, only once, and with the power left alone."""

import itertools
import math

from tests.invariants.observations import Breach, Deed, Promise, Restored

POWER = {"off": "powered off", "boot": "powered on", "agent": "powered on"}


def breaches(history, asks, paid):
    writing, written, fetched = {}, {}, {}
    begun = {ask: deed.at for deed, ask in reversed(paid.items())}
    for deed in history.of(Deed):
        part = deed.server, deed.component
        if deed.what == "fetched":
            fetched[part] = deed
        elif deed.what == "flash":
            writing[deed.server] = deed
            fetch = fetched.pop(part, deed)
            if not any(_covers(history, ask, begun.get(ask), deed, fetch) for ask in asks):
                yield Breach(Promise.ASKED, f"{deed.server} was flashed at {deed.at:.1f}, and nobody asked")
            if written.get(part) == deed.version and not _is_resent_after_a_restore(history, deed):
                yield Breach(Promise.ASKED, f"{deed.server} was flashed twice with {deed.component} {deed.version}")
        elif deed.what in ("flashed", "flash-failed"):
            writing.pop(deed.server, None)
            written[part] = deed.version
        elif deed.what in POWER and deed.by == "bmc" and (flash := writing.get(deed.server)):
            what = f"{POWER[deed.what]} at {deed.at:.1f}, while its {flash.component} was being flashed"
            yield Breach(Promise.ASKED, f"{deed.server} was {what}")


def _is_resent_after_a_restore(history, flash):
    """A restore lost the note of a file that awaited the next POST, so it was staged again."""
    file = flash.server, flash.component, flash.version
    deeds = (deed for deed in history.of(Deed) if (deed.server, deed.component, deed.version) == file)
    earlier = [deed for deed in deeds if deed.what in ("fetched", "flash") and deed.at < flash.at]
    if [deed.what for deed in earlier[-3:]] != ["fetched", "fetched", "flash"]:
        return False
    first, again, _ = earlier[-3:]
    return any(restore.taken < first.at < restore.at < again.at for restore in history.of(Restored))


def _covers(history, ask, begun, deed, fetch):
    """A file that was staged is written in the next POST, however late. So what must be in time is its fetch."""
    if deed.server not in ask.servers or deed.at < ask.since:
        return False
    if ask.what == "Create":
        return fetch.at <= min([ask.until, *ask.rests])
    if ask.what == "configure":
        return fetch.at <= _end_of_configure(history, ask, begun)
    return ask.hardware and ask.is_open(fetch.at, begun)


def _end_of_configure(history, ask, begun):
    """When Temper powered off the agent that it booted; or, if that is earlier, when status showed the end."""
    offs = (deed for deed in history.of(Deed) if (deed.what, deed.by) == ("off", "bmc") and deed.server in ask.servers)
    off = next((deed.at for deed in offs if begun and deed.at > begun), math.inf)
    hosts = [host for host in history.changes("Host") if history.server_of.get(host.key) in ask.servers]
    spells = itertools.groupby(hosts, lambda host: host.status.get("state") == "Configuring")
    turns = [(is_configuring, next(spell).at) for is_configuring, spell in spells]
    # A spell that began before the ask is that of an earlier one, whose status was late.
    ends = (end for (is_it, start), (_, end) in itertools.pairwise(turns) if is_it and start >= ask.since)
    return min(off, next(ends, math.inf))
