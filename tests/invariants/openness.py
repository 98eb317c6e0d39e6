"""No secret is shown, and every wait is explained."""

import base64
import json
import re

from tests.invariants.observations import MACHINES, Breach, Change, Promise, Text

SHORTEST = 8
"""The shortest secret that is searched for. Anything shorter could turn up by chance."""
REPORTING = (*MACHINES, "Host", "MachineClass", "NodeSet", "NodeRollout")


def secrets_shown(history):
    secrets = {value: secret.name for secret in history.changes("Secret") for value in _secrets_in(secret)}
    secrets |= {base64.b64encode(value.encode()).decode().rstrip("="): name for value, name in secrets.items()}
    places = {seen.place: seen.text for seen in history.of(Text)}
    # Many versions of an object have the same status and request, so each distinct text is searched once.
    for change in (change for change in history.of(Change) if change.kind in REPORTING):
        shown = json.dumps([change.status, change.annotation("request")])
        places.setdefault((change.kind, change.name, shown), shown)
    everything = "\n".join(places.values())
    for value in (candidate for candidate in secrets if candidate in everything):
        for place in (place for place, text in places.items() if value in text):
            where = place if isinstance(place, str) else f"{place[0]} {place[1]}"
            yield Breach(Promise.NO_SECRET, f"{where} shows a value of Secret {secrets[value]}")


def _secrets_in(secret):
    """Passwords, tokens and private keys. The rest of a kubeconfig or of user data may well be quoted."""
    if secret.obj.get("type", "").startswith("temper.metal/"):  # Temper's copies of the others
        return
    for key, encoded in (secret.obj.get("data") or {}).items():
        text = base64.b64decode(encoded).decode(errors="replace").strip()
        found = [text] if re.search("password|token", key) else re.findall(r"(?:token|password):? +(\S+)", text)
        found += text.splitlines()[2:-2] if "PRIVATE KEY" in text else []
        yield from (value for value in found if len(value) >= SHORTEST)


def unexplained_waits(history):
    for change in history.changes(*REPORTING):
        ready, waiting = change.condition("Ready"), change.status.get("waiting") or {}
        if not change.status or ready.get("status") == "True":
            continue
        missing = [field for field in ("reason", "message", "since") if not waiting.get(field)]
        if missing or not ready.get("message"):
            lacks = ", ".join(missing) or "message in its condition"
            yield Breach(Promise.EXPLAINED, f"{change.kind} {change.name} is not ready, and gives no {lacks}")
