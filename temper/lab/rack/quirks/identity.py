"""Quirks in what a BMC says of itself and its server."""

from collections.abc import Collection

from temper.api.base import Json
from temper.lab.rack.quirks.base import Answer, Call, Inner, Quirk

MANUFACTURERS = {
    "asrock": "ASRockRack",
    "cisco": "Cisco Systems Inc",
    "dell": "Dell Inc.",
    "hpe": "HPE",
    "lenovo": "Lenovo",
    "nokia": "Nokia",
    "nvidia": "NVIDIA",
    "supermicro": "Supermicro",
}


def vendors_of(faults: Collection[str]) -> dict[str, Quirk]:
    """A fault that is named for a vendor also makes the server that vendor's."""
    vendors = sorted({name.partition("-")[0] for name in faults} & MANUFACTURERS.keys())

    def badge(call: Call, inner: Inner) -> Answer:
        answer = inner.editing(call, inner.system, lambda system: system.update(Manufacturer=MANUFACTURERS[vendors[0]]))
        if is_manager(answer) and vendors[0] == "dell":
            answer.body["FirmwareVersion"] = "7.10.30.00"
        return answer

    return {vendors[0]: badge} if vendors else {}


def is_manager(answer: Answer) -> bool:
    return "ManagerType" in (answer.body or {})


def dell_tag_in_sku(call: Call, inner: Inner) -> Answer:
    def edit(system: Json) -> None:
        system.update(SKU=system["SerialNumber"], SerialNumber=f"CN{system['UUID'][:8].upper()}")

    return inner.editing(call, inner.system, edit)


def dell_no_manufacturer(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system.update(Manufacturer="", Oem={"Dell": {}}))


def read_only_account(call: Call, inner: Inner) -> Answer:
    return inner.send(call) if call.method == "GET" else Answer(403)


def cisco_no_nics(call: Call, inner: Inner) -> Answer:
    if "/EthernetInterfaces" in call.path:
        return Answer(404)
    return inner.editing(call, inner.system, lambda system: system.pop("EthernetInterfaces"))


def odd_health(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system["Status"].update(Health="Degraded", State="N/A"))


def odd_serial(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system.update(SerialNumber="{{ 6*7 }}"))


def formula_model(call: Call, inner: Inner) -> Answer:
    return inner.editing(call, inner.system, lambda system: system.update(Model="=1+1"))


QUIRKS = (
    formula_model,
    dell_tag_in_sku,
    dell_no_manufacturer,
    read_only_account,
    cisco_no_nics,
    odd_health,
    odd_serial,
)
