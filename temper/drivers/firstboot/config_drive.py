"""The files of OpenStack's ConfigDrive."""

import json

from temper.api.base import Json

FOLDER = "openstack"
META_DATA, USER_DATA = f"{FOLDER}/latest/meta_data.json", f"{FOLDER}/latest/user_data"
_OBEYED = ("files", "meta", "network_config", "random_seed")
"""Keys that a class may have for its templates, and that cloud-init would take for orders here, or fail on."""


def files(meta: Json, user_data: bytes, injected: dict[str, bytes]) -> dict[str, bytes]:
    """`injected` has files for the system, by their paths there."""
    contents = {path: f"/content/{number:04}" for number, path in enumerate(injected)}
    own = {
        # cloud-init puts `uuid` in the place of `instance-id`. Metal3's templates expect the Host's id there.
        "uuid": meta.get("uuid") or meta["instance-id"],
        "instance_id": meta["instance-id"],
        "hostname": meta["local-hostname"],
        "public_keys": meta["public-keys"],
        "files": [{"path": path, "content_path": content} for path, content in contents.items()],
    }
    kept = {key: value for key, value in meta.items() if key not in _OBEYED}
    return {META_DATA: json.dumps(kept | own).encode(), USER_DATA: user_data} | {
        f"{FOLDER}{contents[path]}": content for path, content in injected.items()
    }
