"""Ironic's configuration file."""

import configparser
from pathlib import Path

from benchmarks.ironic import database
from temper.lab.folder import LOOPBACK, Folder

SERVICE = "gateway"
"""Ironic's API listens on the port that the lab has chosen for this service."""
INTERFACES = {
    "bios": "no-bios",
    "boot": "redfish-virtual-media",
    "console": "no-console",
    "deploy": "direct",
    "firmware": "no-firmware",
    "inspect": "no-inspect",
    "management": "redfish",
    "network": "noop",
    "power": "redfish",
    "raid": "no-raid",
    "rescue": "no-rescue",
    "storage": "noop",
    "vendor": "no-vendor",
}


def write(folder: Folder, power_sync_seconds: int) -> Path:
    state, url, servers = folder / "data/ironic", f"http://{folder.address(SERVICE)}", folder.plan.servers
    sections: dict[str, dict[str, object]] = {
        "DEFAULT": {
            "host": "localhost",
            "my_ip": LOOPBACK,
            "auth_strategy": "noauth",
            "rpc_transport": "none",
            "state_path": state,
            "tempdir": state,
            "minimum_required_memory": 0,
            "enabled_hardware_types": "redfish",
            **{f"enabled_{kind}_interfaces": name for kind, name in INTERFACES.items()},
            **{f"default_{kind}_interface": name for kind, name in INTERFACES.items()},
        },
        "agent": {
            "require_tls": False,
            "deploy_logs_collect": "never",
            "certificates_path": state / "certificates",
            "command_wait_interval": 1,
            "post_deploy_get_power_state_retry_interval": 1,
        },
        "api": {"host_ip": LOOPBACK, "port": folder.plan.ports[SERVICE]},
        "conductor": {
            "automated_clean": False,
            "enable_mdns": False,
            "disable_deep_image_inspection": True,
            "max_concurrent_deploy": max(250, servers),
            "workers_pool_size": max(300, 3 * servers),
            "sync_power_state_interval": power_sync_seconds,
        },
        "database": {"connection": f"sqlite:///{database.path(folder)}", "sqlite_synchronous": False},
        "deploy": {
            "external_callback_url": url,
            "http_url": f"http://{folder.address('rack')}/images",
            "http_root": folder / "images",
            "iso_master_path": state / "isos",
            "ramdisk_image_download_source": "http",
        },
        "dhcp": {"dhcp_provider": "none"},
        "oslo_concurrency": {"lock_path": state},
        "pxe": {
            name: state / name for name in ("images_path", "instance_master_path", "tftp_root", "tftp_master_path")
        },
        "redfish": {"use_swift": False, "connection_cache_size": max(1000, servers), "vmedia_insert_poll_interval": 1},
        "service_catalog": {"auth_type": "none", "endpoint_override": url},
    }
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(sections)
    state.mkdir()
    with (path := state / "ironic.conf").open("w") as file:
        parser.write(file)
    return path
