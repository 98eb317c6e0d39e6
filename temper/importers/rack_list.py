"""A row of a rack list: a Host, its BMC's Secret, and with a class, a machine."""

import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from temper.api.base import GROUP, ZONE, Metadata
from temper.api.fields import SecretKeyRef, SecretRef
from temper.api.host import BmcSpec, BootSpec, HostSpec, Nic, RootDisk
from temper.importers import values
from temper.importers.job import Job
from temper.importers.servers import (
    FixedAddresses,
    add_host,
    has_foreign_processors,
    login_name,
    missing_login,
    unique,
    unique_bmc,
    with_port,
)
from temper.importers.source import Field
from temper.importers.titles import LABEL, as_label

T = TypeVar("T")

_RETYPE = "Format the cell as Text, and type it again"


def convert(job: Job, row: Field) -> None:
    for cell, url in ((row["bmc_address"], row["bmc_address"].text), (row["bmc_protocol"], _scheme(row))):
        if why := values.foreign_protocol(url):
            cell.skip(why)
            return
    if has_foreign_processors(row["architecture"], of=row["architecture"]):
        return
    metadata = Metadata(name=row["name"].need(values.name) or "", namespace=job.options.namespace or "")
    metadata.labels = _labels(row)
    nics = row["nics"].take(_nics) or {}
    boot_mac = unique(job, row["boot_mac"], "MAC", _exactly(row["boot_mac"], values.mac))
    for mac in sorted({nic.mac for nic in nics.values()} - {boot_mac}):
        unique(job, row["nics"], "MAC", mac)
    root_disk = RootDisk(
        path=row["root_disk"].take(_device),
        serial=_exactly(row["root_disk_serial"], str.strip),
        wwn=_exactly(row["root_disk_wwn"], str.strip),
    )
    site, bmc = row["site"].take(values.site), _bmc(job, row, metadata)
    serial = unique(job, row["serial"], "serial", _exactly(row["serial"], _serial))
    method = row["boot_method"].take(values.boot_method)
    if method == "VirtualMedia" and bmc and bmc.is_ipmi:
        row["boot_method"].error("IPMI has no virtual media. Leave this out, or reach the BMC by Redfish.")
    spec = row.build(
        HostSpec,
        bmc=bmc,
        boot=row.build(BootSpec, method=method, mode=row["boot_mode"].take(values.boot_mode)),
        architecture=row["architecture"].take(values.architecture),
        serial=serial,
        boot_mac=boot_mac,
        nics=nics,
        root_disk=root_disk,
        site=site,
    )
    add_host(job, row["name"], metadata, spec, provisioned=bool(row["provisioned"].take(values.yes)))
    _addresses(job, row, metadata.namespace).give_to_machine(row["name"], metadata.name, row["class"].take(values.name))


def _bmc(job: Job, row: Field, host: Metadata) -> BmcSpec | None:
    address = unique_bmc(job, row["bmc_address"], _bmc_url(row, job.options.bmc_scheme))
    ca, insecure = row["bmc_ca_secret"].take(values.name), row["bmc_insecure"].take(values.yes)
    if values.is_ipmi(address):
        row["bmc_ca_secret"].drop("IPMI has no certificates.")
        ca = insecure = None
    if ca and insecure:
        row["bmc_insecure"].error("Give either bmc_ca_secret or bmc_insecure, not both.")
    if address and address.startswith("https") and not row["bmc_ca_secret"] and not row["bmc_insecure"]:
        row["bmc_address"].note("Its certificate must be from a system CA. If not, fill bmc_ca_secret or bmc_insecure.")
    secret = row["bmc_secret"].take(values.name) or login_name(host.name)
    if row["bmc_username"] or row["bmc_password"]:
        for cell in (row["bmc_username"], row["bmc_password"]):
            if not cell:
                cell.error("It is missing. Give the user name and the password, or neither.")
        login = {"username": row["bmc_username"].take(str.strip), "password": _exactly(row["bmc_password"], _password)}
        if not row.faulty and (row["bmc_secret"] or not job.output.has_name("Host", host)):
            data = {key: (value or "").encode() for key, value in login.items()}
            job.output.add_secret(row["bmc_password"], Metadata(name=secret, namespace=host.namespace), data)
    elif not row["bmc_secret"]:
        secret = missing_login(row["bmc_password"], host.name)
    return row.build(
        BmcSpec,
        address=address,
        credentials_secret=SecretRef(name=secret) if secret else None,
        ca_secret=SecretKeyRef(name=ca) if ca else None,
        insecure_skip_verify=insecure,
    )


def _scheme(row: Field) -> str:
    return row["bmc_protocol"].text.strip().removesuffix("://") + "://"


def _bmc_url(row: Field, default_scheme: str | None) -> str | None:
    """A list may keep the URL's parts in columns of their own."""
    scheme = row["bmc_protocol"].take(values.bmc_scheme)
    address = row["bmc_address"].need(lambda text: values.bmc_url(text, scheme or default_scheme))
    if address is None:
        return None
    parts = urlsplit(address)
    if scheme not in (None, parts.scheme):
        row["bmc_protocol"].error("It differs from the one in the BMC's address.")
    if values.is_ipmi(address):
        row["bmc_system"].drop("Only Redfish names systems.")
    elif path := row["bmc_system"].take(_system_path):
        if parts.path not in ("", path):
            row["bmc_system"].error("It differs from the one in the BMC's address.")
        parts = parts._replace(path=path)
    return with_port(parts.geturl(), row["bmc_port"])


def _system_path(text: str) -> str:
    text = re.sub(r"^([0-9]+)[.,]00?$", r"\1", text.strip())  # as a spreadsheet writes a whole number
    if found := re.fullmatch(r"(?:/?redfish/v1/Systems/)?(\w[-\w.:]*)/?", text, re.ASCII):
        return f"/redfish/v1/Systems/{found[1]}"
    raise ValueError("must be a system's id, such as 1 or System.Embedded.1")


def _exactly(cell: Field, parse: Callable[[str], T]) -> T | None:
    """For text that a spreadsheet ruins by taking it for a number."""
    if cell.raw.typed:
        cell.error(f"It is stored as a number, which loses leading zeros. {_RETYPE}.")
    elif re.fullmatch(r"\d([.,]\d+)?E\+\d\d", cell.text):
        cell.error(f"A spreadsheet has rounded it as a number. {_RETYPE}.")
    else:
        return cell.take(parse)
    return None


def _password(text: str) -> str:
    if text != text.strip() or not text.isprintable():
        raise ValueError("has a space at one end, or an invisible character. If that is meant, use bmc_secret instead")
    return text


def _serial(text: str) -> str:
    if re.fullmatch(r"[0-9]{1,4}\.?", text.strip()):
        raise ValueError("is a row's number, and no serial. Leave the column out with --map 'TITLE='")
    return text.strip().upper()


def _device(text: str) -> str:
    if not re.fullmatch(r"/dev/\S+", text.strip()):
        raise ValueError("must be a path such as /dev/sda")
    return text.strip()


def _list(text: str) -> list[str]:
    return [word for word in re.split(r"[|,;\s]+", text) if word]


def _pairs(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in _list(re.sub(r" *= *", "=", " ".join(text.split())))]
    if not all(sign for _, sign, _ in pairs) or len({key for key, _, _ in pairs}) < len(pairs):
        raise ValueError("must be pairs such as a=b|c=d, each key once")
    return {key: value for key, _, value in pairs}


def _nics(text: str) -> dict[str, Nic]:
    return {values.interface_name(name): Nic(mac=values.mac(mac)) for name, mac in _pairs(text).items()}


def _labels(row: Field) -> dict[str, str]:
    def parse(text: str) -> dict[str, str]:
        if f"{GROUP}/" in text:
            raise ValueError(f"must have no label of {GROUP}")
        return {values.label_key(key): values.label_value(value) for key, value in _pairs(text).items()}

    labels, zone = row["labels"].take(parse) or {}, row["zone"].take(values.label_value)
    for column, cell in row.entries().items():
        value = cell.take(lambda text: values.label_value(as_label(text))) if column.startswith(LABEL) else None
        if value and labels.setdefault(column.removeprefix(LABEL), value) != value:
            cell.error("It differs from that label in the column labels.")
    if zone and labels.setdefault(ZONE, zone) != zone:
        row["zone"].error(f"It differs from the label {ZONE}.")
    return labels


def _addresses(job: Job, row: Field, namespace: str) -> FixedAddresses:
    fixed, cell = FixedAddresses(job, namespace), row["ip_address"]
    address = cell.take(lambda text: values.ip(text.partition("/")[0]))
    if address is None:
        return fixed
    if "/" in cell.text:
        cidr = cell.take(values.cidr)
        if row["netmask"].take(values.network_around(address)) not in (None, cidr):
            row["netmask"].error("It differs from the prefix length after the address.")
    else:
        cidr = row["netmask"].need(values.network_around(address))
    settings = {
        "gateway": ("gateway", row["gateway"].take(values.ip)),
        "on_link": ("on_link", row["on_link"].take(values.yes)),
        "nameservers": ("nameservers", row["nameservers"].take(lambda text: list(map(values.ip, _list(text))))),
        "vlan": ("vlan_id", row["vlan_id"].take(values.vlan)),
    }
    if cidr:
        draft = fixed.add(cell, row["network"].take(values.network_name) or job.options.network, address, cidr)
        for setting, (column, value) in settings.items():
            draft.agree(row[column], setting, value)
        if address == settings["gateway"][1]:
            cell.error("It is the gateway's address.")
    return fixed
