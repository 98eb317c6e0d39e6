"""What the `job` executor creates for one play."""

import base64

from temper.api.base import GROUP, VERSION, Json
from temper.api.fields import seconds
from temper.api.plays import AnsibleSettings, Play
from temper.drivers.ansible.orders import PLAYER
from temper.drivers.ansible.player.protocol import JOB_FILE, JOB_VARIABLE

PLAY_LABEL = f"{GROUP}/play"
SECRET_TYPE = f"{GROUP}/play"
STARTED_AS = f"{GROUP}/started-as"
"""The annotation with the UID that a Job had when it was started. A copy from a backup has another."""
JOB_UID = "batch.kubernetes.io/controller-uid"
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
    items[0].append({"key": JOB_FILE, "path": JOB_FILE})
    sources = [
        {"secret": {"name": name, "items": projected}} for name, projected in zip(secret_names, items, strict=True)
    ]
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["python3", "-B", "-m", PLAYER.name, f"{_WORK}/play", *parts],
        "workingDir": _INPUT,
        "env": [
            {"name": "HOME", "value": _WORK},
            {"name": JOB_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{JOB_UID}']"}}},
        ],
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
        "nodeSelector": dict(label.split("=") for label in _listed(settings.ansible_node_selector)),
        "tolerations": [_toleration(taint) for taint in _listed(settings.ansible_tolerations)],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [
            {"name": "input", "projected": {"sources": sources}},
            {"name": "work", "emptyDir": {"medium": "Memory"}},
        ],
    }
    # Velero would bring the pod back too, with the old Job's UID in its labels.
    labels = {PLAY_LABEL: play.id, "velero.io/exclude-from-backup": "true"}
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
    contents[0] |= _player_files() | {JOB_FILE: metadata["uid"].encode()}
    return [
        {
            "metadata": {"name": name, **shared},
            "type": SECRET_TYPE,
            "immutable": True,
            "data": {key: base64.b64encode(value).decode() for key, value in content.items()},
        }
        for name, content in zip(names, contents, strict=True)
    ]


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _toleration(taint: str) -> Json:
    pair, _, effect = taint.partition(":")
    key, equals, value = pair.partition("=")
    return {"key": key.strip("*"), "operator": "Equal" if equals else "Exists", "value": value, "effect": effect}


def _player_files() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(PLAYER.glob("*.py"))}
