"""A person's command to give BMCs new passwords."""

import asyncio
import time
from dataclasses import dataclass

from temper.api.base import ROTATED
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.problems import UserError
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.clients.records import Records
from temper.commands import hosts
from temper.rules.hosts import passwords
from temper.rules.hosts.identity import namespace_flag
from temper.state.record import HostRecord

ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Result:
    host: str
    outcome: str
    """Rotated, Refused, Failed or Pending."""
    message: str


async def rotate(kube: Kube, namespace: str, name: str, neighbours: list[Host]) -> Result:
    try:
        target = await hosts.find(kube, namespace, name, even_in_use=True)
        await _prepare(kube, target, neighbours)
        assert target.facts
        asked = await hosts.send(kube, target.host, "rotate-password", epoch=target.facts.epoch)
    except UserError as error:
        return Result(name, "Refused", str(error))
    began = time.monotonic()
    while (waited := time.monotonic() - began) < ANSWER_SECONDS:
        record = await Records(kube).get(HostRecord, namespace, name)
        rotation = record.spec.rotation if record else None
        if rotation is None or rotation.id != asked.id:
            if waited > 3 * hosts.ANSWER_SECONDS:
                break
        elif rotation.is_over:
            return Result(name, "Rotated" if rotation.stage == "Successful" else "Failed", rotation.message)
        await asyncio.sleep(0.5)
    target_name = f"host/{name}{namespace_flag(target.host)}"
    return Result(name, "Pending", f"Temper goes on with it. `temper history {target_name}` will say how it ended.")


async def _prepare(kube: Kube, target: hosts.Target, neighbours: list[Host]) -> None:
    """Temper checks all this again. The label is set with the person's own rights, and lets workers write there."""
    host, facts = target.host, target.facts
    if why_not := passwords.refusal(host, facts) or passwords.sharing_refusal(host, neighbours):
        raise UserError(why_not)
    if facts and facts.refused_login and not facts.access:  # the label would have that login tried again
        raise UserError(f"The BMC refuses the login of Host {host.name}. Correct its Secret first.")
    hosts.require_no_request(target)
    name = host.spec.bmc.credentials_secret.name
    try:
        if (secret := await kube.get(Secret, host.namespace, name)) is None:
            raise UserError(f"Secret {name} does not exist. Create it.")
        if why_not := passwords.secret_refusal(secret):
            raise UserError(why_not)
        if ROTATED not in secret.metadata.labels:
            await kube.patch(secret, {"metadata": {"labels": {ROTATED: "true"}}})
    except Conflict:
        raise UserError(f"Secret {name} changed meanwhile. Run the command again.") from None
    except KubeError as error:
        if error.status != 403:
            raise
        raise UserError(f"This takes the rights to get and patch Secret {name}. Ask for those.") from None
