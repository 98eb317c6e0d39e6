"""A person's commands for a server's power and its locator LED."""

from temper.api.host import HostAction
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube
from temper.commands import hosts
from temper.rules.hosts import hands_on

ANSWER_SECONDS = 150
"""A system has a minute to shut down, and then its power is cut."""


async def find(kube: Kube, namespace: str, name: str, action: HostAction) -> hosts.Target:
    """Temper checks all this again. Here it fails at once, even with no worker running."""
    target = await hosts.find(kube, namespace, name, even_in_use=True)
    if refusal := hands_on.refusal(action, target.host, target.facts):
        raise UserError(refusal)
    hosts.require_no_request(target)
    return target


async def switch(kube: Kube, target: hosts.Target, action: HostAction) -> bool:
    """Returns whether it is done by now. If not, the request stays pending."""
    assert target.facts
    host = target.host
    asked = await hosts.send(kube, host, action, epoch=target.facts.epoch)
    if not await hosts.is_answered(kube, host, asked, once_taken=ANSWER_SECONDS):
        return False
    facts = (await hosts.find(kube, host.namespace, host.name, even_in_use=True)).facts
    if facts and facts.refusal and facts.refusal.request == asked.id:
        raise UserError(str(facts.refusal.problem))
    return True
