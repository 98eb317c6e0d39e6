"""The search attributes of Temper's workflows. All are keywords."""

from enum import StrEnum

from temper.state.work import HostJob, Ref, RolloutTask, Task


class Attribute(StrEnum):
    KIND = "TemperKind"
    NAMESPACE = "TemperNamespace"
    MACHINE = "TemperMachine"
    HOST = "TemperHost"
    SITE = "TemperSite"
    STEP = "TemperStep"
    WAITING = "TemperWaiting"


Tags = dict[Attribute, str | None]


def tags_of(subject: Ref | Task | HostJob | RolloutTask) -> Tags:
    ref = subject if isinstance(subject, Ref) else subject.ref
    tags: Tags = {Attribute.KIND: ref.kind, Attribute.NAMESPACE: ref.namespace}
    if ref.kind == "Host":
        tags[Attribute.HOST] = ref.name
    if ref.is_machine:
        tags[Attribute.MACHINE] = ref.name
    if isinstance(subject, HostJob):
        tags |= {Attribute.HOST: subject.host, Attribute.SITE: subject.site}
    return tags
