"""A site's DHCP server, configured with what `temper network-boot dhcp-config` prints."""

import json

from tests.support import in_process

GATEWAY = "192.0.2.2"


def printed(server, *options):
    done = in_process("network-boot", "dhcp-config", server, "--address", GATEWAY, *options, env={})
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def command_of(server, folder, *options, interface="lo"):
    """The lines are put where their first says."""
    file, lines = folder / "dhcp.conf", printed(server, *options)
    if server == "dnsmasq":
        own = ["port=0", "no-ping", "leasefile-ro", f"interface={interface}", "dhcp-range=192.0.2.100,192.0.2.200"]
        file.write_text("\n".join([*own, lines]))
        return ["dnsmasq", "--no-daemon", f"--conf-file={file}"]
    own = {
        "interfaces-config": {"interfaces": [interface]},
        "lease-database": {"type": "memfile", "persist": False},
        "subnet4": [{"id": 1, "subnet": "192.0.2.0/24", "pools": [{"pool": "192.0.2.100 - 192.0.2.200"}]}],
    }
    file.write_text(json.dumps({"Dhcp4": own}).replace('"Dhcp4": {', f'"Dhcp4": {{\n{lines}'))
    return ["env", f"KEA_PIDFILE_DIR={folder}", f"KEA_LOCKFILE_DIR={folder}", "kea-dhcp4", "-c", str(file)]
