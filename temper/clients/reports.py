"""The ConfigMaps that Temper writes for people to read: host names, and Ansible's output. Each has an owner."""

from temper.api.base import GROUP, Metadata, Resource, digest
from temper.api.core import ConfigMap
from temper.api.problems import Reason, Waiting
from temper.clients.kubernetes import Kube, parse

REPORT_OF = f"{GROUP}/report-of"
LOG_BYTES = 900 * 1024  # a ConfigMap holds 1 MiB


def _label(owner: Resource) -> str:
    return digest(owner.KIND.name, owner.name)


async def publish(kube: Kube, owner: Resource, name: str, data: dict[str, str], *, add: bool = False) -> None:
    found = await kube.get(ConfigMap, owner.namespace, name)
    if found and found.metadata.labels.get(REPORT_OF) != _label(owner):
        message = f"ConfigMap {name} is not Temper's, and so is not written over."
        raise Waiting(Reason.INPUT_INVALID, message, "Delete it, or give it another name.")
    owners = [
        {"apiVersion": owner.KIND.api_version, "kind": owner.KIND.name, "name": owner.name, "uid": owner.metadata.uid}
    ]
    if found is None:
        labels = {REPORT_OF: _label(owner)}
        metadata = Metadata(name=name, namespace=owner.namespace, labels=labels, owner_references=owners)
        await kube.create(ConfigMap(metadata=metadata, data=data))
        return
    wanted = found.model_copy(deep=True, update={"data": found.data | data if add else data})
    if found.metadata.owner_references != owners:
        # An orphaning deletion is recognised by the missing reference, so a late attempt must not put it back.
        latest = await kube.get(type(owner), owner.namespace, owner.name)
        wanted.metadata.owner_references = owners if latest and not latest.deleting else found.metadata.owner_references
    if wanted != found:
        await kube.replace(wanted)


async def keep_output(kube: Kube, owner: Resource, number: int, title: str, output: str, *, one_of: int = 1) -> None:
    """The output of `one_of` plays shares the ConfigMap `number`, and the end of each is kept."""
    name = f"temper-log-{digest(owner.metadata.uid)[:10]}-{number:05}"
    end = output.encode()[-(LOG_BYTES // one_of) :].decode(errors="ignore")
    await publish(kube, owner, name, {title: end}, add=one_of > 1)


async def read_output(kube: Kube, owner: Resource) -> list[tuple[int, str, str]]:
    """Each play's number, title and output."""
    raw, _ = await kube.list_raw(ConfigMap.KIND, owner.namespace, labels=f"{REPORT_OF}={_label(owner)}")
    prefix = f"temper-log-{digest(owner.metadata.uid)[:10]}-"
    found = [config_map for item in raw if (config_map := parse(ConfigMap, item)).name.startswith(prefix)]
    return [
        (int(config_map.name.removeprefix(prefix)), *entry) for config_map in found for entry in config_map.data.items()
    ]
