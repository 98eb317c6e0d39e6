"""What Temper puts on a Node: its cordon, and its class's template. It takes away only what it put there."""

from pydantic import Field, ValidationError

from temper.api.base import GROUP, Json, Model
from temper.api.core import Node
from temper.api.machine_class import NodeTemplate
from temper.state.record import MachineFacts

CORDONED = f"{GROUP}/cordoned"
APPLIED = f"{GROUP}/applied-template"


class Applied(Model):
    """The keys that came from the template. It is kept on the Node, so both change in one write."""

    labels: list[str] = Field(default_factory=list)
    annotations: list[str] = Field(default_factory=list)
    taints: list[str] = Field(default_factory=list)


def cordon(node: Node) -> Json | None:
    """Like the others here, a merge patch, or None if there is nothing to change."""
    if node.spec.unschedulable:
        return None
    return {"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": True}}


def uncordon(node: Node) -> Json | None:
    disowned = disown_cordon(node)
    return disowned and disowned | {"spec": {"unschedulable": None}}


def disown_cordon(node: Node) -> Json | None:
    """The cordon stays, as a person's own."""
    return {"metadata": {"annotations": {CORDONED: None}}} if CORDONED in node.metadata.annotations else None


def name_provider(node: Node, machine: MachineFacts) -> Json | None:
    return None if node.spec.provider_id else {"spec": {"providerID": machine.provider_id}}


def follow_template(node: Node, template: NodeTemplate | None) -> Json | None:
    template, before = template or NodeTemplate(), _applied(node)
    taints = {_taint_key(taint.to_json()): taint.to_json() for taint in template.taints}
    applied = Applied(labels=sorted(template.labels), annotations=sorted(template.annotations), taints=sorted(taints))
    receipt = {APPLIED: applied.model_dump_json()} if applied != Applied() else {}
    metadata = {
        "labels": _changes(node.metadata.labels, before.labels, template.labels),
        "annotations": _changes(
            node.metadata.annotations, [*before.annotations, APPLIED], template.annotations | receipt
        ),
    }
    present = {_taint_key(taint): taint for taint in node.spec.taints}
    values = {key: taint.get("value", "") for key, taint in present.items()}
    if changes := _changes(values, before.taints, {key: taint.get("value", "") for key, taint in taints.items()}):
        kept = [taint for key, taint in present.items() if key not in changes]
        return {"metadata": metadata, "spec": {"taints": kept + [taints[key] for key in changes if key in taints]}}
    return {"metadata": metadata} if any(metadata.values()) else None


def _applied(node: Node) -> Applied:
    try:
        return Applied.model_validate_json(node.metadata.annotations.get(APPLIED, ""))
    except ValidationError:
        return Applied()


def _taint_key(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"


def _changes(present: dict[str, str], ours: list[str], wanted: dict[str, str]) -> dict[str, str | None]:
    unwanted = dict.fromkeys(key for key in ours if key in present and key not in wanted)
    return unwanted | {key: value for key, value in wanted.items() if present.get(key) != value}
