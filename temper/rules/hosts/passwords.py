"""Whose BMC password Temper may change, and what a new one looks like."""

import itertools
import random
import string
from collections.abc import Iterable
from datetime import datetime
from urllib.parse import urlsplit

from temper.api.core import Secret
from temper.api.host import Host, Request
from temper.api.problems import one_line
from temper.rules import trail
from temper.rules.hosts.identity import namespace_flag
from temper.state.operation import Note
from temper.state.record import Entry, HostFacts
from temper.state.rotation import Rotation
from temper.state.work import Step

# The chart's admission policy names these keys too.
NEW, COPY, PREVIOUS = "new-password", "rotated-password", "previous-password"

USUAL_LENGTH = 16
"""What any BMC's IPMI takes. The account is often the same over Redfish, and some BMCs silently cut a longer one."""
SHORTEST, LONGEST = 8, 40
CLASSES = (string.ascii_lowercase, string.ascii_uppercase, string.digits, "-_")
_RUNS = (string.ascii_lowercase, "01234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_OWNERS = {
    "meta.helm.sh/": "Helm",
    "helm.toolkit.fluxcd.io/": "Flux",
    "kustomize.toolkit.fluxcd.io/": "Flux",
    "argocd.argoproj.io/": "Argo CD",
    "reconcile.external-secrets.io/": "External Secrets",
    "sealedsecrets.bitnami.com/": "Sealed Secrets",
    "app.kubernetes.io/instance": "Argo CD or Helm",  # by which Argo CD 2 tracks what it owns
    "app.kubernetes.io/managed-by": "another tool",
}
"""By how a label or an annotation begins."""


def length_within(least: int | None, most: int | None) -> int | None:
    """None if the BMC's limits allow no good password. A limit of zero is none."""
    length = min(max(USUAL_LENGTH, least or 0), most or LONGEST, LONGEST)
    return length if length >= max(SHORTEST, least or 0) else None


def fits(password: str, length: int) -> bool:
    """The strictest of the vendors' rules together. Few BMCs tell theirs."""
    pairs = (first + second for first, second in itertools.pairwise(password.lower()))
    return (
        len(password) == length
        and password[0].isalpha()
        and set(password) <= set("".join(CLASSES))
        and all(set(password) & set(members) for members in CLASSES)
        and not any(pair[0] == pair[1] or any(pair in run or pair[::-1] in run for run in _RUNS) for pair in pairs)
    )


def new_password(length: int, chance: random.Random) -> str:
    drawn = ("".join(chance.choices("".join(CLASSES), k=length)) for _ in itertools.count())
    return next(password for password in drawn if fits(password, length))


def refusal(host: Host, facts: HostFacts | None) -> str | None:
    why = f"`temper why host/{host.name}{namespace_flag(host)}`"
    if facts is None or facts.hardware is None:
        return f"Host {host.name} is not registered yet. {why} says why."
    if host.paused:
        return f"Host {host.name} is paused. Run `temper resume host/{host.name}{namespace_flag(host)}` first."
    if facts.is_rotating:
        return f"The password of Host {host.name} is being changed already. {why} says how far that is."
    if facts.under_way and facts.operation:
        return f"Host {host.name} is busy with a {facts.operation.type}. Run the command again once that has ended."
    return None


def secret_refusal(secret: Secret) -> str | None:
    """Another tool would put the old password back, or delete the Secret with the only copy of the new one."""
    own = "a plain Secret with a copy of the login in spec.bmc.credentialsSecret."
    if secret.immutable or secret.deleting:
        return f"Secret {secret.name} is {'immutable' if secret.immutable else 'being deleted'}. Name {own}"
    marks = [*secret.metadata.labels, *secret.metadata.annotations]
    owners = [f"the {owner.get('kind')} {owner.get('name')}" for owner in secret.metadata.owner_references or []]
    owners += [
        f"{tool}, as {mark} shows" for start, tool in _OWNERS.items() for mark in marks if mark.startswith(start)
    ]
    if owners:
        return f"Secret {secret.name} belongs to {owners[0]}. Change the password there and on the BMC, or name {own}"
    return None


def sharing_refusal(host: Host, hosts: Iterable[Host]) -> str | None:
    name = host.spec.bmc.credentials_secret.name
    sharers = sorted(
        other.name
        for other in hosts
        if (other.namespace, other.spec.bmc.credentials_secret.name) == (host.namespace, name)
        and other.name != host.name
    )
    if not sharers:
        return None
    more = f" and {len(sharers) - 1} more" if len(sharers) > 1 else ""
    return (
        f"Host {host.name} shares Secret {name} with Host {sharers[0]}{more}. "
        "Give each Host a copy of its own, and name that in spec.bmc.credentialsSecret."
    )


def on_same_bmc(host: Host, other: Host) -> bool:
    """A BMC has the same accounts over Redfish and IPMI. Two ports of one protocol are taken for two BMCs."""
    if (host.namespace, host.name) == (other.namespace, other.name):
        return False
    try:
        ours, theirs = (urlsplit(each.spec.bmc.address) for each in (host, other))
        usual = {"https": 443, "http": 80, "ipmi": 623}.get(ours.scheme)
        same_port = ours.scheme != theirs.scheme or (ours.port or usual) == (theirs.port or usual)
    except ValueError:  # that Host reaches no BMC
        return False
    return ours.hostname == theirs.hostname and same_port


def shared_account(host: Host, other: Host) -> str:
    whom = f"Host {other.name}" if other.namespace == host.namespace else "a Host in another namespace"
    return (
        f"Host {host.name} shares its BMC and its account with {whom}, which a new password would lock out. "
        "Give each an account of its own on that BMC."
    )


def begin(request: Request, host: Host, facts: HostFacts, obstacle: str | None, now: datetime) -> None:
    """Changes `facts`. Until the rotation is over, nothing else logs in to the BMC."""
    assert not facts.is_rotating
    changed = f"Host {host.name} changed meanwhile. Look at it, and run the command again."
    why_not = refusal(host, facts) or obstacle or (changed if request.epoch != facts.epoch else None)
    facts.rotation = Rotation(id=request.id, asked_by=request.by, since=now)
    if why_not:
        end(facts, why_not, now, succeeded=False)
    else:
        facts.access, facts.note = None, Note(step=Step.ROTATE_PASSWORD, since=now)


def end(facts: HostFacts, message: str, now: datetime, *, succeeded: bool) -> None:
    assert facts.rotation
    stage = "Successful" if succeeded else "Failed"
    facts.rotation = facts.rotation.model_copy(update={"stage": stage, "message": one_line(message)})
    trail.add(facts, Entry(time=now, by=facts.rotation.asked_by, what=f"Password rotation: {stage}. {message}"))
