"""A RAID volume is made or deleted only with consent, only once, and never over data that is still readable."""

from tests.invariants.observations import Breach, Deed, Promise

CHANGES = ("volume-made", "volume-deleted")


def allowed_by(open_asks, deed):
    """A first install needs no consent for drives that its agent can see, unless a restore has interrupted it."""
    consenting = (ask for ask in reversed(open_asks) if ask.raid)
    installing = (ask for ask in open_asks if ask.what == "Create" and not (ask.renewed or deed.unseen))
    return next(consenting, None) or next(installing, None)


def breaches(history, paid):
    last = {}
    for deed in history.of(Deed):
        if deed.what in CHANGES and deed.foreign:
            yield Breach(Promise.NO_LEAK, f"{deed.server} had its {deed.name} changed with data still on it")
        if deed.what in (*CHANGES, "volume-failed"):
            if last.get(deed.server) == (now := (deed.what, deed.name, paid.get(deed))) and deed.what in CHANGES:
                yield Breach(Promise.ASKED, f"{deed.server} had its {deed.name} changed twice")
            last[deed.server] = now
