"""What the `job` executor creates for one play."""

import base64

from temper.api.base import GROUP, VERSION, Json
from temper.api.fields import seconds
from temper.api.plays import AnsibleSettings, Play
from temper.drivers.ansible.orders import PLAYER

PLAY_LABEL = f"{GROUP}/play"
SECRET_TYPE = f"{GROUP}/play"
CONTAINER = "ansible"
PART_BYTES = 900 * 1024  # a Secret holds 1 MiB, and the first has the player too
MAX_PARTS = 32
START_SECONDS = 1800
"""How much longer than the service's timeout a Job may last, for its pod to start."""
KEEP_SECONDS = 7 * 24 * 3600
"""For a finished Job whose result no worker comes for."""
_INPUT, _WORK = "/temper/input", "/temper/work"


def job_name(play_id: str) -> str:
    return f"play-{play_id}"


def service_account(play: Play) -> Json:
    owner = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "NodeSet", "name": play.node_set, "uid": play.node_set_uid}
    metadata = {"name": f"temper-set-{play.node_set}", "ownerReferences": [owner] if play.node_set_uid else []}
    return {"metadata": metadata, "automountServiceAccountToken": False}


def split(order: bytes) -> list[bytes]:
    return [order[at : at + PART_BYTES] for at in range(0, len(order), PART_BYTES)]


def job(play: Play, image: str, settings: AnsibleSettings, secret_names: list[str]) -> Json:
    """Suspended, until its Secrets exist. They cannot come first, since it owns them."""
    parts = [f"order-{number}" for number in range(len(secret_names))]
    items = [[{"key": "order", "path": part}] for part in parts]
    items[0] += [{"key": name, "path": f"{PLAYER.name}/{name}"} for name in _player_files()]
    sources = [
        {"secret": {"name": name, "items": projected}} for name, projected in zip(secret_names, items, strict=True)
    ]
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["python3", "-B", "-m", PLAYER.name, f"{_WORK}/play", *parts],
        "workingDir": _INPUT,
        "env": [{"name": "HOME", "value": _WORK}],
        "resources": {
            "requests": {"cpu": settings.ansible_cpu_request, "memory": settings.ansible_memory_request},
            "limits": {"cpu": settings.ansible_cpu_limit, "memory": settings.ansible_memory_limit},
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "input", "mountPath": _INPUT, "readOnly": True},
            {"name": "work", "mountPath": _WORK},
        ],
    }
    pod = {
        "restartPolicy": "Never",
        "serviceAccountName": service_account(play)["metadata"]["name"],
        "imagePullSecrets": [{"name": name} for name in play.image_pull_secrets],
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [
            {"name": "input", "projected": {"sources": sources}},
            {"name": "work", "emptyDir": {"medium": "Memory"}},
        ],
    }
    labels = {PLAY_LABEL: play.id}
    spec = {
        "suspend": True,
        "backoffLimit": 0,
        # So that the Job still tells of an eviction once its pod has gone.
        "podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
        "activeDeadlineSeconds": int(seconds(play.service.timeout)) + START_SECONDS,
        "ttlSecondsAfterFinished": KEEP_SECONDS,
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return {"metadata": {"name": job_name(play.id), "labels": labels}, "spec": spec}


def secrets(created_job: Json, names: list[str], parts: list[bytes]) -> list[Json]:
    metadata = created_job["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
    shared = {"labels": metadata["labels"], "ownerReferences": [owner | {"blockOwnerDeletion": True}]}
    contents = [{"order": part} for part in parts]
    contents[0] |= _player_files()
    return [
        {
            "metadata": {"name": name, **shared},
            "type": SECRET_TYPE,
            "immutable": True,
            "data": {key: base64.b64encode(value).decode() for key, value in content.items()},
        }
        for name, content in zip(names, contents, strict=True)
    ]


def _player_files() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(PLAYER.glob("*.py"))}
