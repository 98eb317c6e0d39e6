"""Quirks of virtual media."""

import json
from collections.abc import Callable
from dataclasses import replace

from temper.api.base import Json
from temper.lab.rack.quirks.base import Answer, Call, Inner, collection, link, refusal
from temper.lab.rack.quirks.identity import is_manager

INSERT, EJECT = "VirtualMedia.InsertMedia", "VirtualMedia.EjectMedia"
TASKS = "/redfish/v1/TaskService/Tasks/insert-"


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


def links_managers(call: Call, inner: Inner) -> Answer:
    def edit(system: Json) -> None:
        del system["VirtualMedia"]
        system["Links"]["Managers"] = system["Links"].pop("ManagedBy")

    return inner.editing(call, inner.system, edit)


def no_media_types(call: Call, inner: Inner) -> Answer:
    return _with_only_the_cd(call, inner, lambda cd: cd.pop("MediaTypes"))


def supermicro_one_action(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.cd, lambda cd: cd["Actions"].pop(f"#{INSERT if cd['Inserted'] else EJECT}"))


def media_without_https(call: Call, inner: Inner) -> Answer:
    listed = {"TransferProtocolType@Redfish.AllowableValues": ["NFS", "CIFS"]}
    return _with_only_the_cd(call, inner, lambda cd: cd["Actions"][f"#{INSERT}"].update(listed))


def _with_only_the_cd(call: Call, inner: Inner, edit: Callable[[Json], object]) -> Answer:
    is_list = call.path == f"{inner.system}/VirtualMedia"
    return Answer(200, collection(inner.cd)) if is_list else inner.editing(call, inner.cd, edit)


def hpe_patch_image_only(call: Call, inner: Inner) -> Answer:
    if (call.method, call.path) == ("PATCH", inner.cd):
        if "Inserted" in call.body:
            return refusal(400, "Base.0.10.PropertyNotWritable", "", "Inserted")
        call = replace(call, body=call.body | {"Inserted": bool(call.body["Image"])})
    return lenovo_media_by_patch(call, inner)


def refuses_the_url(call: Call, inner: Inner) -> Answer:
    refused = refusal(400, "Base.1.8.CouldNotEstablishConnection", "The image's server does not answer.")
    return refused if call.is_insert else inner.send(call)


def lenovo_console_slot(call: Call, inner: Inner) -> Answer:
    answer = _behind_a_decoy(
        call, inner, "Remote1", refusal(400, "Base.1.8.GeneralError", "This slot is not for URLs.")
    )
    if (call.method, call.path) == ("GET", f"{inner.system}/VirtualMedia"):
        answer.body["Members"].reverse()
    if (call.method, call.path) == ("GET", inner.cd):
        answer.body["Id"] = "EXT1"
    return answer


def cisco_insert_task(call: Call, inner: Inner) -> Answer:
    """The task carries the request in its path, and mounts the image when it is asked about for the third time."""
    if call.is_insert:
        inner.memory["polls"] = 2
        return Answer(202, headers={"Location": f"{TASKS}{json.dumps(call.body).encode().hex()}"})
    if not call.path.startswith(TASKS):
        return inner.send(call)
    if inner.counts_down("polls"):
        return Answer(200, {"TaskState": "Running"})
    request = json.loads(bytes.fromhex(call.path.removeprefix(TASKS)))
    if (mount := inner.send(Call("POST", f"{inner.cd}/Actions/{INSERT}", body=request))).ok:
        return Answer(200, {"TaskState": "Completed"})
    return Answer(200, {"TaskState": "Exception", "Messages": mount.body["error"]["@Message.ExtendedInfo"]})


def forbids_its_tasks(call: Call, inner: Inner) -> Answer:
    if call.path.startswith(TASKS):
        return refusal(403, "Base.1.8.InsufficientPrivilege")
    answer = inner.send(call)
    return Answer(202, headers={"Location": f"{TASKS}1"}) if call.is_insert and answer.ok else answer


def broken_action_info(call: Call, inner: Inner) -> Answer:
    info = {"@Redfish.ActionInfo": f"{inner.cd}/Info"}
    if call.path in info.values():
        return Answer(501)
    return inner.editing(call, inner.cd, lambda cd: cd["Actions"][f"#{INSERT}"].update(info))


def supermicro_media_403(call: Call, inner: Inner) -> Answer:
    refused = refusal(403, "SMC.1.0.OemLicenseNotPassed", "Not licensed to perform this request.")
    return refused if "/VirtualMedia" in call.path else inner.send(call)


def supermicro_no_members(call: Call, inner: Inner) -> Answer:
    return Answer(200, {"Name": "Virtual Media"}) if call.path.endswith("/VirtualMedia") else inner.send(call)


def nvidia_remote_media_off(call: Call, inner: Inner) -> Answer:
    if is_manager(answer := no_media_licence(call, inner)):
        answer.body["Oem"] = {"Ami": {"VirtualMedia": {"RMediaStatus": "Disabled"}}}
    return answer


def no_media_licence(call: Call, inner: Inner) -> Answer:
    return Answer(200, collection()) if call.path == f"{inner.system}/VirtualMedia" else inner.send(call)


QUIRKS = (
    refuses_the_url,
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
    links_managers,
    no_media_types,
    supermicro_one_action,
    media_without_https,
    hpe_patch_image_only,
    lenovo_console_slot,
    cisco_insert_task,
    forbids_its_tasks,
    broken_action_info,
    supermicro_media_403,
    supermicro_no_members,
    nvidia_remote_media_off,
    no_media_licence,
)
