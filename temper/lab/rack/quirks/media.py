"""Quirks of virtual media."""

from dataclasses import replace

from temper.api.base import Json
from temper.lab.rack.quirks.base import Answer, Call, Inner, collection, link, refusal
from temper.lab.rack.quirks.identity import is_manager

INSERT, EJECT = "VirtualMedia.InsertMedia", "VirtualMedia.EjectMedia"


def eject_fails(call: Call, inner: Inner) -> Answer:
    return refusal(500, "Base.1.8.InternalError", "The drive is stuck.") if call.is_eject else inner.send(call)


def insert_does_nothing(call: Call, inner: Inner) -> Answer:
    return Answer(204) if call.is_insert else inner.send(call)


def dell_slow_eject(call: Call, inner: Inner) -> Answer:
    if call.is_insert and (inner.memory["reads"] or inner.counts_down("inserts")):
        return refusal(500, "IDRAC.2.8.VRM0012", "The virtual media is still being detached.")
    if call.is_eject:
        inner.memory["reads"], inner.memory["inserts"] = 2, 1
    if (call.method, call.path) == ("GET", inner.cd) and inner.counts_down("reads"):
        return inner.editing(call, inner.cd, lambda cd: cd.update(Inserted=True))
    return inner.send(call)


def hpe_eject_needs_body(call: Call, inner: Inner) -> Answer:
    return refusal(415, "Base.1.8.MalformedJSON") if call.is_eject and call.body is None else inner.send(call)


def supermicro_plain_urls(call: Call, inner: Inner) -> Answer:
    if call.is_insert and (set("?=") & set(call.body["Image"]) or not call.body["Image"].endswith(".iso")):
        return refusal(400, "Base.1.8.PropertyValueFormatError", "The image's URL is not valid.")
    return inner.send(call)


def supermicro_bare_insert(call: Call, inner: Inner) -> Answer:
    if call.is_insert and (unknown := call.body.keys() & {"Inserted", "WriteProtected"}):
        return refusal(400, "Base.1.8.ActionParameterUnknown", f"The parameter {min(unknown)} is not known.")
    return inner.send(call)


def supermicro_name_lingers(call: Call, inner: Inner) -> Answer:
    def edit(cd: Json) -> None:
        cd.update(ConnectedVia="URI" if cd["Inserted"] else "NotConnected", Inserted=None)
        cd["ImageName"] = cd["ImageName"] or "earlier.iso"

    return inner.editing(call, inner.cd, edit)


def lenovo_media_by_patch(call: Call, inner: Inner) -> Answer:
    if call.is_insert or call.is_eject:
        return Answer(404)
    if (call.method, call.path) == ("PATCH", inner.cd):
        if call.body.get("Image") and not call.body.get("Inserted"):
            return Answer(204)
        action = INSERT if call.body.get("Image") else EJECT
        return inner.send(replace(call, method="POST", path=f"{inner.cd}/Actions/{action}"))
    answer = inner.editing(call, inner.cd, lambda cd: cd.pop("Actions"))
    if call.path == inner.cd:
        answer.headers["Allow"] = "GET, HEAD, PATCH"
    return answer


def nvidia_media_needs_login(call: Call, inner: Inner) -> Answer:
    if call.is_insert and not (call.body.get("UserName") and call.body.get("Password")):
        return refusal(400, "Base.1.8.ActionParameterMissing", f"{INSERT} requires the parameter UserName.", "UserName")
    return inner.send(call)


def nokia_needs_protocol(call: Call, inner: Inner) -> Answer:
    if call.is_insert and call.body.get("TransferProtocolType") != call.body["Image"].partition(":")[0].upper():
        return refusal(400, "Base.1.8.ActionParameterMissing", "A parameter is missing.", "TransferProtocolType")
    return inner.send(call)


def needs_transfer_method(call: Call, inner: Inner) -> Answer:
    if call.is_insert and "TransferMethod" not in call.body:
        return refusal(400, "Base.1.8.GeneralError", "TransferMethod is required.")
    return inner.send(call)


def cisco_dvd_only(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.cd, lambda cd: cd.update(MediaTypes=["DVD"]))


def _behind_a_decoy(call: Call, inner: Inner, name: str, answer: Answer | None, **shown: object) -> Answer:
    """Lists another CD drive first, which gives `answer` to every action. None: it has no actions."""
    slots = f"{inner.system}/VirtualMedia"
    path = f"{slots}/{name}"
    if call.path == path:
        actions = {f"#{action}": {"target": f"{path}/Actions/{action}"} for action in (INSERT, EJECT) if answer}
        slot = {"Id": name, "Name": name, "MediaTypes": ["DVD"], "Inserted": False, "Actions": actions}
        return Answer(200, link(path) | slot | shown)
    if answer and call.path.startswith(f"{path}/"):
        return answer
    return inner.editing(call, slots, lambda found: found["Members"].insert(0, link(path)))


def cisco_kvm_slot(call: Call, inner: Inner) -> Answer:
    """Lists two slots of the KVM console before the real drive. One holds a person's image."""
    refused = refusal(400, "Base.1.8.ActionNotSupported", "This slot belongs to the KVM console.")
    behind = replace(inner, send=lambda call: _behind_a_decoy(call, inner, "Kvm2", refused))
    return _behind_a_decoy(call, behind, "Kvm1", refused, Inserted=True, ConnectedVia="Applet")


def openbmc_local_slot(call: Call, inner: Inner) -> Answer:
    return _behind_a_decoy(call, inner, "Slot_0", None)


def openbmc_slot_405(call: Call, inner: Inner) -> Answer:
    return _behind_a_decoy(call, inner, "Slot_1", Answer(405))


def dell_slot_1_only(call: Call, inner: Inner) -> Answer:
    """Slot 2 takes an image too, and the server never sees it."""
    if call.path.startswith(f"{inner.system}/VirtualMedia/2/"):
        inner.memory["loaded"] = call.is_insert
    answer = _behind_a_decoy(call, inner, "2", Answer(204), Inserted=bool(inner.memory["loaded"]))
    if (call.method, call.path) == ("GET", inner.cd):
        answer.body["Id"] = "1"
    if is_manager(answer):
        answer.body.pop("VirtualMedia", None)
    return answer


def media_under_manager(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system.pop("VirtualMedia"))


def no_media_licence(call: Call, inner: Inner) -> Answer:
    return Answer(200, collection()) if call.path == f"{inner.system}/VirtualMedia" else inner.send(call)


QUIRKS = (
    eject_fails,
    insert_does_nothing,
    dell_slow_eject,
    hpe_eject_needs_body,
    supermicro_plain_urls,
    supermicro_bare_insert,
    supermicro_name_lingers,
    nvidia_media_needs_login,
    nokia_needs_protocol,
    needs_transfer_method,
    lenovo_media_by_patch,
    cisco_dvd_only,
    cisco_kvm_slot,
    openbmc_local_slot,
    openbmc_slot_405,
    dell_slot_1_only,
    media_under_manager,
    no_media_licence,
)
