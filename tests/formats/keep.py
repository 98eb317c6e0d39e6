"""`python -m tests.formats.keep` writes a sample of each present format that has none. It never replaces one."""

import base64
import contextlib
import json
import lzma
import tempfile
from pathlib import Path

import yaml
from rich.console import Console

from temper.agent import main as agent
from temper.agent import stamp, stream
from temper.agent.gpt import partition_ids
from temper.api.base import FINALIZER, ID, Metadata, Resource
from temper.api.core import ConfigMap, Secret
from temper.api.reports import CachedImage, FirstBoot, Order
from temper.clients import revisions
from temper.clients.kubernetes import RECORD_OF as RECORD_LABEL
from temper.commands.backup import archive, contents
from temper.lab import tools
from temper.state.kinds import RECORD_OF
from temper.state.record import Facts
from temper.state.revision import Revision
from tests.formats.bench import INSTALL, PATH, Server, boot
from tests.formats.filled import TIME, filled
from tests.unit.agent.test_agent import PowerCut

SAMPLES = Path(__file__).parent / "samples"
PASSPHRASE = "only a sample's passphrase"


def records():
    made = []
    for kind, model in RECORD_OF.items():
        name = kind.lower()
        facts = filled(model.model_fields["spec"].annotation, kind=kind, name=name, uid=f"uid-of-{name}")
        labels = {RECORD_LABEL: model.PREFIX}
        metadata = Metadata(name=model.name_for(name), namespace="sample", uid=facts.uid, labels=labels)
        made.append(model(metadata=metadata, spec=facts).manifest())
    return made


def write_records(file):
    file.write_text(yaml.safe_dump_all(records(), sort_keys=False))


def write_revision(file):
    _, pieces = revisions.pack(filled(Revision))
    file.write_bytes(b"".join(pieces))


def write_backup(file):
    def exported(model, **body):
        marks = {"annotations": {ID: "id"}, "finalizers": [FINALIZER]} if issubclass(model, Resource) else {}
        metadata = Metadata(name=model.KIND.name.lower(), namespace="sample", **marks)
        body = body or {"spec": filled(model.model_fields["spec"].annotation)}
        return contents.portable(model, model(metadata=metadata, **body).manifest())

    objects = [exported(model) for model in contents.ORDER if model not in (Secret, ConfigMap, contents.Record)]
    objects += [contents.portable(contents.Record, record) for record in records()]
    objects.append(exported(ConfigMap, data={"greeting": "grüß dich"}, binary_data={"blob": "/wA="}))
    secrets = [exported(Secret, data={"password": base64.b64encode(b"no one's password").decode()})]
    archive.write(file, archive.sealed(archive.Backup(TIME, objects, secrets), PASSPHRASE))


@contextlib.contextmanager
def server_and_image():
    """Yields a blank server, a small image's description, and that image's stream."""
    tools.fetch(Console())
    with tempfile.TemporaryDirectory() as folder:
        source, blank = Server(Path(folder, "image")), Server(Path(folder, "disk"))
        with Path(source.path).open("r+b") as file:
            file.truncate(size := 4 * stamp.MIB)
        source.run("sfdisk", PATH, stdin="label: gpt\nstart=2048,size=1024,type=U\nsize=1024,type=L\n")
        blocks, digest = ((at, source.read(at, stamp.MIB)) for at in range(0, size, stamp.MIB)), stream.Digest()
        frames = b"".join(stream.frames(blocks, digest))
        known = {"url": "https://example.com/a", "digest": "sha256:" + "0" * 64, "size": size, "content": str(digest)}
        yield blank, CachedImage(partitions=partition_ids(source.read(0, stamp.MIB)), **known), frames


def order_for(server, action, image=None):
    expect = stamp.examine(server)["fingerprint"]
    return Order(id=action, action=action, disk=PATH, expect=expect, install=INSTALL, image=image).to_json()


def write_disks(folder):
    folder.mkdir()
    with server_and_image() as (server, image, frames):
        for state, action, lasts in (("Writing", "Write", 1), ("Installed", "Write", 999), ("Erasing", "Erase", 1)):
            server.lasts = lasts
            with contextlib.suppress(PowerCut):
                boot(server, order_for(server, action, image), frames)
            (folder / f"{state}.xz").write_bytes(lzma.compress(server.content()))


def write_exchange(file):
    with server_and_image() as (server, image, frames):
        boots = []
        for action in ("Write", "AddBootEntry", "Erase"):
            order = order_for(server, action, image if action == "Write" else None)
            boots.append({"order": order, "sent": boot(server, order, frames)})
    exchange = {"boots": boots, "image": base64.b64encode(frames).decode(), "firstBoot": filled(FirstBoot).to_json()}
    file.write_text(json.dumps(exchange, indent=1) + "\n")


PRESENT = {
    f"records-{Facts.model_fields['format'].default}.yaml": write_records,
    f"revision-{Revision.model_fields['format'].default}.gz": write_revision,
    f"backup-{archive.VERSION}.gz": write_backup,
    f"disks-{stamp.FORMAT}": write_disks,
    f"agent-{agent.PROTOCOL}.json": write_exchange,
}

if __name__ == "__main__":
    for name, write in PRESENT.items():
        if not (SAMPLES / name).exists():
            write(SAMPLES / name)
            print(f"Kept {name}")
