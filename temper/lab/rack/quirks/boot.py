"""Quirks in how a BMC takes a boot override."""

from dataclasses import replace

from temper.api.base import Json
from temper.lab.rack.quirks.base import ENABLED, MODE, TARGET, TARGETS, Answer, Call, Inner, link, refusal
from temper.lab.rack.quirks.identity import is_manager

NOTHING = "Pxe"
"""A target from which a lab server boots nothing, so that it goes on to its disk."""
IMPORT = "/redfish/v1/Managers/iDRAC/Actions/Oem/EID_674_Manager.ImportSystemConfiguration"
JOB = "/redfish/v1/TaskService/Tasks/JID_1"


def _renaming(call: Call, inner: Inner, means: dict[str, str], **system_says: str) -> Answer:
    """`means`: what each target that the BMC lists does on this server."""

    def edit(system: Json) -> None:
        boot = system["Boot"]
        boot[TARGET] = {real: shown for shown, real in means.items()}.get(boot[TARGET], boot[TARGET])
        boot[TARGETS] = sorted({*boot[TARGETS], *means})
        system.update(system_says)

    if (target := call.boot.get(TARGET)) in means:
        call = call.with_boot(call.boot | {TARGET: means[target]})
    return inner.editing(call, inner.system, edit)


def supermicro_usb_cd(call: Call, inner: Inner) -> Answer:
    return _renaming(call, inner, {"UsbCd": "Cd", "Cd": NOTHING})


def supermicro_plain_cd(call: Call, inner: Inner) -> Answer:
    return _renaming(call, inner, {"UsbCd": NOTHING})


def supermicro_ars_plain_cd(call: Call, inner: Inner) -> Answer:
    return _renaming(call, inner, {"UsbCd": NOTHING}, Model="ARS-111GL-NHR")


def supermicro_lists_no_targets(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system["Boot"].pop(TARGETS))


def supermicro_resets_boot(call: Call, inner: Inner) -> Answer:
    return inner.send(call.with_boot({ENABLED: "Disabled", MODE: "Legacy"} | call.boot) if call.boot else call)


def supermicro_boot_reverts(call: Call, inner: Inner) -> Answer:
    """Every other boot override, starting with the first, falls back to Legacy mode."""
    if call.boot and not inner.counts_down("kept"):
        inner.memory["kept"] = 1
        call = call.with_boot(call.boot | {MODE: "Legacy"})
    return inner.send(call)


def dell_no_boot_mode(call: Call, inner: Inner) -> Answer:
    if MODE in call.boot:
        return refusal(400, "IDRAC.2.8.SYS011", "A change to the BIOS settings is already pending.")
    return inner.send(call)


def dell_old_firmware(call: Call, inner: Inner) -> Answer:
    answer = _renaming(call, inner, {"Cd": NOTHING})
    if is_manager(answer):
        answer.body["FirmwareVersion"] = "5.10.50.00"
    return answer


def dell_boot_by_import(call: Call, inner: Inner) -> Answer:
    if (call.method, call.path) == ("POST", IMPORT):
        settings = call.body["ImportBuffer"]
        inner.memory["unlisted"], inner.memory["polls"] = 2, 2
        inner.memory["powers_on"] = call.body.get("HostPowerState", "On") == "On"
        inner.memory["valid"] = 'FirstBootDevice">VCD-DVD<' in settings and 'BootOnce">Enabled<' in settings
        return Answer(202, headers={"Location": JOB})
    if call.path == JOB:
        if inner.counts_down("unlisted"):
            return Answer(404)
        if inner.counts_down("polls") and inner.memory["polls"]:
            return Answer(200, {"TaskState": "Running"}, {"Retry-After": "1"})
        if not inner.memory["valid"]:
            return Answer(200, {"TaskState": "Exception", "Messages": [{"Message": "The profile is not valid."}]})
        inner.send(Call("PATCH", inner.system, body={"Boot": {TARGET: "Cd", ENABLED: "Once"}}))
        if inner.memory["powers_on"]:
            inner.send(Call("POST", f"{inner.system}/Actions/ComputerSystem.Reset", body={"ResetType": "On"}))
        return Answer(200, {"TaskState": "Completed", "TaskStatus": "OK"})
    answer = _renaming(call, inner, {"Cd": NOTHING})
    if is_manager(answer):
        actions = {"Oem": {"#OemManager.ImportSystemConfiguration": {"target": IMPORT}}}
        answer.body |= {"FirmwareVersion": "1.20.25.00", "Model": "17G Monolithic", "Actions": actions}
    return answer


def dell_job_running(call: Call, inner: Inner) -> Answer:
    if call.path == IMPORT and not inner.counts_down("ended"):
        inner.memory["ended"] = 1
        return refusal(503, "IDRAC.2.8.RAC0679", "A job operation is already running.")
    return inner.send(call)


def dell_changes_pending(call: Call, inner: Inner) -> Answer:
    refused = refusal(400, "IDRAC.2.8.LC068", "There are pending configuration changes.")
    return refused if call.path == IMPORT else inner.send(call)


def supermicro_no_boot_mode(call: Call, inner: Inner) -> Answer:
    if MODE in call.boot:
        return refusal(400, "Base.1.8.PropertyUnknown", f"{MODE} is not known.")
    return inner.editing(call, inner.system, lambda system: system["Boot"].pop(MODE))


def asrock_whole_boot_only(call: Call, inner: Inner) -> Answer:
    if call.boot and (missing := {TARGET, ENABLED, MODE} - call.boot.keys()):
        return refusal(400, "Base.1.8.PropertyMissing", f"The property {min(missing)} is required.")
    return inner.send(call)


def refuses_continuous(call: Call, inner: Inner) -> Answer:
    if call.boot.get(ENABLED) == "Continuous":
        return refusal(400, "Base.1.8.PropertyValueNotInList", "Continuous is not among the values.")
    return inner.send(call)


def refuses_unchanged_flag(call: Call, inner: Inner) -> Answer:
    if ENABLED in call.boot and call.boot[ENABLED] == inner.read(inner.system)["Boot"][ENABLED]:
        return refusal(400, "Base.1.8.GeneralError", f"{ENABLED} already has that value.")
    return inner.send(call)


def boot_in_settings(call: Call, inner: Inner) -> Answer:
    settings = f"{inner.system}/Settings"

    def edit(system: Json) -> None:  # what is pending shows only in the settings
        system["@Redfish.Settings"] = {"SettingsObject": link(settings)}
        system["Boot"] |= {TARGET: "None", ENABLED: "Disabled"}

    if (call.method, call.path) == ("GET", settings):
        return Answer(200, link(settings) | {"Boot": inner.read(inner.system)["Boot"]})
    if call.path == settings:
        return inner.send(replace(call, path=inner.system))
    if call.boot:
        return refusal(400, "Base.1.8.PropertyNotWritable", "Boot is read-only here.")
    return inner.editing(call, inner.system, edit)


def _with_etag(call: Call, inner: Inner, shown: str, accepted: str | None) -> Answer:
    if call.method == "PATCH" and call.headers.get("If-Match") != accepted:
        return refusal(412, "Base.1.8.PreconditionFailed", "The ETag does not match.")
    answer = inner.send(call)
    answer.headers["ETag"] = shown
    return answer


def needs_etag(call: Call, inner: Inner) -> Answer:
    return _with_etag(call, inner, 'W/"gen-1"', 'W/"gen-1"')


def needs_strong_etag(call: Call, inner: Inner) -> Answer:
    return _with_etag(call, inner, 'W/"gen-1"', '"gen-1"')


def refuses_etags(call: Call, inner: Inner) -> Answer:
    return _with_etag(call, inner, '""', None)


def needs_wildcard_etag(call: Call, inner: Inner) -> Answer:
    return _with_etag(call, inner, '"gen-1"', "*")


def settings_etag_in_body(call: Call, inner: Inner) -> Answer:
    if call.method == "PATCH" and call.headers.get("If-Match") != '"gen-1"':
        return refusal(428, "Base.1.8.PreconditionRequired", "The request has no precondition.")
    answer = boot_in_settings(call, inner)
    if (call.method, call.path) == ("GET", f"{inner.system}/Settings"):
        answer.body["@odata.etag"] = '"gen-1"'
    return answer


QUIRKS = (
    supermicro_usb_cd,
    supermicro_plain_cd,
    supermicro_ars_plain_cd,
    supermicro_lists_no_targets,
    supermicro_resets_boot,
    supermicro_boot_reverts,
    dell_no_boot_mode,
    dell_old_firmware,
    dell_boot_by_import,
    dell_job_running,
    dell_changes_pending,
    supermicro_no_boot_mode,
    asrock_whole_boot_only,
    refuses_continuous,
    refuses_unchanged_flag,
    boot_in_settings,
    needs_etag,
    needs_strong_etag,
    refuses_etags,
    needs_wildcard_etag,
    settings_etag_in_body,
)
