"""Firmware files for HostProfiles."""

import hashlib


def firmware(world, component, version):
    """Publishes it beside the lab's image, and returns its entry for a profile."""
    name, content = f"{world.namespace}-{component}-{version}.bin", f"component: {component}\nversion: {version}\n"
    if not (file := world.lab.folder / f"images/{name}").exists():
        file.write_text(content)
    url = f"http://{world.lab.folder.address('rack')}/images/{name}"
    checksum = f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"
    return {"component": component, "version": version, "url": url, "checksum": checksum}
