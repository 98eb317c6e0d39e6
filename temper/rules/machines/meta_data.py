"""The keys that a class adds to a machine's cloud-init meta data."""

import re
from ipaddress import ip_address

from temper.api.host import Host
from temper.api.machine_class import MachineClassSpec
from temper.api.meta_data import MAX_VALUE, MetaDatum
from temper.api.problems import Polling, Reason
from temper.rules.network.nic_choice import with_named
from temper.state.record import MachineFacts

# cloud-init takes a value that begins so for one that it has encoded itself, and changes it.
_ENCODED = "ci-b64:"


def added_meta_data(class_snapshot: MachineClassSpec, machine: MachineFacts, host: Host) -> dict[str, str]:
    """Names every fault at once. It polls, since no signal tells a machine of its Host's labels and annotations."""
    host = with_named(host, class_snapshot, machine.named_nics)
    values, faults = {}, []
    for datum in class_snapshot.meta_data:
        value, source = _look_up(datum, machine, host)
        values[datum.key] = text = f"{datum.prefix}{value}{datum.suffix}"
        if value is None:
            faults.append(f"The meta data key {datum.key} needs {source}.")
        elif len(text) > MAX_VALUE:
            faults.append(f"The meta data key {datum.key} would have more than {MAX_VALUE} characters.")
        elif text.startswith(_ENCODED):
            faults.append(f"The meta data key {datum.key} would begin with {_ENCODED}, which cloud-init removes.")
    if faults:
        raise Polling(Reason.META_DATA_MISSING, " ".join(faults), "Provide the value, or edit the class's metaData.")
    return values


def _look_up(datum: MetaDatum, machine: MachineFacts, host: Host) -> tuple[str | None, str]:
    """The value, if there is one, and where it belongs."""
    on_host = f"on Host {host.name}"
    if datum.label:
        return host.metadata.labels.get(datum.label), f"the label {datum.label} {on_host}"
    if datum.annotation:
        return host.metadata.annotations.get(datum.annotation), f"the annotation {datum.annotation} {on_host}"
    if datum.mac and datum.mac.nic:
        nic = host.spec.nics.get(datum.mac.nic)
        return nic.mac.lower() if nic else None, f"spec.nics.{datum.mac.nic} {on_host}"
    if datum.mac:
        return host.spec.boot_mac and host.spec.boot_mac.lower(), f"spec.bootMAC {on_host}"
    if datum.address:
        network, family = datum.address.network, datum.address.family
        leased = [address for address, on in machine.leased.items() if on == network]
        fitting = (address for address in leased if family == f"IPv{ip_address(address).version}")
        return next(fitting, None), f"an {family} address from the network {network}"
    if datum.number:
        digits = re.search(r"[0-9]+$", machine.name)
        number = str(datum.number.offset + datum.number.step * int(digits[0])) if digits else None
        return number, "a machine whose name ends in a number, as compute-3 does"
    return datum.value, "a value"
