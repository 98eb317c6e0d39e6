"""hosts.yaml and class.yaml: the rack, as its owner would describe it to Temper."""

import asyncssh
import yaml

from temper.api.base import GROUP, VERSION, ZONE, Json
from temper.lab.folder import Folder
from temper.lab.images import IMAGE
from temper.lab.rack.server import Server
from temper.lab.vm import artifacts, joining

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def write(folder: Folder, servers: list[Server]) -> None:
    hosts = [_secret("lab-bmc-ca", {"ca.crt": (folder / "pki/ca.crt").read_text()})]
    for server in servers:
        hosts.append(_secret(f"{server.name}-bmc", {"username": server.username, "password": server.password}))
        bmc = {
            "address": server.bmc_url,
            "credentialsSecret": {"name": f"{server.name}-bmc"},
            **({"caSecret": {"name": "lab-bmc-ca"}} if folder.plan.bmc != "ipmi" else {}),
        }
        spec = {"bmc": bmc, "bootMAC": server.mac, "rootDisk": {"serial": server.serial_of(server.disks[0])}}
        hosts.append(_resource("Host", server.name, spec, labels={ZONE: server.zone}))
    folder.write_private("hosts.yaml", yaml.dump_all(hosts, Dumper=_DUMPER, sort_keys=False))

    key = asyncssh.generate_private_key("ssh-ed25519")
    keys = {"authorized_keys": key.export_public_key().decode(), "ssh-privatekey": key.export_private_key().decode()}
    folder.write_private("pki/ssh.key", keys["ssh-privatekey"])
    origin = f"http://{folder.address('rack')}/images"
    image = artifacts.IMAGE if folder.plan.vm else IMAGE
    class_spec: Json = {
        "image": {"url": f"{origin}/{image}", "checksum": f"{origin}/SHA256SUMS"},
        "sshKeySecret": {"name": "lab-ssh"},
        "kubernetes": {"cluster": {"local": True}},
    }
    needs = [_secret("lab-ssh", keys)]
    if folder.plan.vm:
        subnet = {"network": "lab", "cidr": "10.0.2.0/24", "gateway": "10.0.2.2"}  # as QEMU has it
        needs.append(_resource("Subnet", "lab", subnet | {"ranges": [{"start": "10.0.2.40", "end": "10.0.2.99"}]}))
        needs.append(_secret("lab-join", {"value": joining.user_data(folder)}))
        class_spec |= {
            "networks": [{"network": "lab", "defaultRoute": True}],
            "userDataSecret": {"name": "lab-join"},
        }
        class_spec["kubernetes"]["bootstrapToken"] = True
    machine_class = [*needs, _resource("MachineClass", "lab", class_spec)]
    folder.write_private("class.yaml", yaml.safe_dump_all(machine_class, sort_keys=False))


def _secret(name: str, values: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": "default"},
        "stringData": values,
    }


def _resource(kind: str, name: str, spec: object, **metadata: object) -> Json:
    head = {"name": name, "namespace": "default", **metadata}
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": head, "spec": spec}
