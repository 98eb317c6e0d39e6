"""What an earlier release wrote loads whole. What a newer one wrote is refused clearly, and left as it is."""

import asyncio
import base64
import copy
import gzip
import json

import pytest
import yaml
from pydantic import BaseModel, ValidationError
from rich.console import Console

from temper.agent.stamp import MAGIC, STAMP_BYTES, examine, stamp_offset
from temper.api.base import Fact
from temper.api.problems import Held, UserError
from temper.api.reports import AgentReport, FirstBoot, OrderResult
from temper.clients import revisions
from temper.clients.kubernetes import Unreadable, parse
from temper.commands.backup import archive, contents, restore
from temper.lab import tools
from temper.rules.hosts.disks import disk_to_erase, disk_to_write
from temper.state.fleet_record import StoredRevision
from temper.state.kinds import RECORD_OF
from tests.formats.bench import INSTALL, Server, boot
from tests.formats.keep import PASSPHRASE, PRESENT, SAMPLES
from tests.unit.builders import facts, host, install

REPORT, RESULT = "/v1/agent/report", "/v1/agent/result"
STORED = StoredRevision(name="temper-revision-0", pieces=1)
RECORDS = [record for file in sorted(SAMPLES.glob("records-*")) for record in yaml.safe_load_all(file.read_text())]

each_record = pytest.mark.parametrize("raw", RECORDS, ids=lambda raw: raw["spec"]["kind"])


def each_sample(pattern):
    return pytest.mark.parametrize("file", sorted(SAMPLES.glob(pattern)), ids=lambda file: file.name)


def lost(kept, loaded, path=""):
    """Where `loaded` lacks or has changed something of `kept`. It may have more fields."""
    if isinstance(kept, dict) and isinstance(loaded, dict):
        return [place for key, value in kept.items() for place in lost(value, loaded.get(key), f"{path}.{key}")]
    if isinstance(kept, list) and isinstance(loaded, list) and len(kept) == len(loaded):
        return [place for pair in zip(kept, loaded, strict=True) for place in lost(*pair, f"{path}[]")]
    return [] if kept == loaded else [path]


def parts_of(value):
    if isinstance(value, BaseModel):
        return [value, *parts_of(vars(value))]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [part for item in inner for part in parts_of(item)]


def assert_whole(kept, loaded):
    assert (
        lost({key: value for key, value in kept.items() if key not in ("apiVersion", "kind")}, loaded.to_json()) == []
    )
    assert [part.model_extra for part in parts_of(loaded) if part.model_extra] == [], (
        "carried along, but not understood"
    )


def test_each_present_format_has_a_sample():
    assert [name for name in PRESENT if not (SAMPLES / name).exists()] == [], "run `python -m tests.formats.keep`"


@pytest.mark.parametrize(("old", "new"), [("inDoubt", "doubted"), ("serial", "serialNumber")])
def test_a_field_that_has_been_renamed_is_noticed(old, new):
    raw = yaml.safe_load(yaml.safe_dump(RECORDS[0]).replace(f" {old}:", f" {new}:"))
    with pytest.raises(AssertionError, match=new):
        assert_whole(raw, contents.typed(raw))


@each_record
def test_a_kept_record_loads_whole(raw):
    assert_whole(raw, parse(RECORD_OF[raw["spec"]["kind"]], raw))


@each_record
def test_what_a_later_release_adds_to_a_records_facts_is_written_back(raw):
    record = contents.typed(raw)
    for part in parts_of(record):
        if isinstance(part, Fact):
            part.addedLater = {"a": [1]}
    written = record.manifest()
    assert "addedLater" in written["spec"]
    assert contents.typed(written).model_copy(deep=True).manifest() == written


@each_record
def test_a_record_of_a_newer_format_is_refused_whatever_else_has_changed(raw):
    newer = raw | {"spec": {"id": [], "format": 2}}
    with pytest.raises(Unreadable) as refusal:
        contents.typed(newer)
    assert f"{raw['metadata']['name']}: spec.format: 2 is newer than this release" in refusal.value.problem.message


@each_sample("revision-*")
def test_a_kept_revision_loads_whole_and_a_newer_one_is_refused(file):
    kept = json.loads(gzip.decompress(file.read_bytes()))
    assert_whole(kept, revisions.unpack(STORED, file.read_bytes()))
    with pytest.raises(Unreadable) as refusal:
        revisions.unpack(STORED, gzip.compress(json.dumps(kept | {"format": 2}).encode()))
    assert "newer release" in refusal.value.problem.remedy


def test_a_damaged_revision_is_refused():
    packed = gzip.compress(b"{}")
    for damaged in (packed[:-9], packed[:10] + b"\xff" + packed[11:], b"no gzip"):
        with pytest.raises(Unreadable):
            revisions.unpack(STORED, damaged)


@each_sample("backup-*")
def test_a_kept_backup_opens_and_all_in_it_loads_whole(file):
    backup = archive.read(file).opened(PASSPHRASE)
    for raw in (*backup.objects, *backup.secrets):
        assert_whole(raw, contents.typed(raw))
        assert lost(raw, contents.portable(contents.MODELS[raw["kind"]], raw)) == []
    assert {"Host", "MetalMachine", "Record", "AddressLease"} <= {obj["kind"] for obj in backup.objects}
    assert contents.typed(backup.secrets[0]).value("password") == b"no one's password"


@each_sample("backup-*")
def test_a_backup_that_is_newer_or_holds_an_unknown_kind_is_refused_before_any_cluster_is_asked(file, tmp_path):
    document = gzip.decompress(file.read_bytes()).partition(b"\n")[2]
    (tmp_path / "newer").write_bytes(gzip.compress(b"temper-backup %d\n" % (archive.VERSION + 1) + document))
    with pytest.raises(UserError, match="the release that wrote it"):
        archive.read(tmp_path / "newer")
    backup = archive.read(file).opened(None)
    record = copy.deepcopy(next(obj for obj in backup.objects if obj["kind"] == "Record"))
    with pytest.raises(UserError, match="newer"):
        asyncio.run(restore.check(None, archive.Backup(backup.created, [record | {"kind": "Rack"}]), "temper-system"))


@each_sample("disks-*/*")
def test_a_kept_disk_is_known_by_its_stamp(file, tmp_path):
    report = AgentReport.model_validate(boot(Server(tmp_path / "disk", file.read_bytes()))[REPORT])
    (disk,) = report.disks
    assert (disk.content.state, disk.content.install) == (file.stem, INSTALL)
    assert disk_to_erase(host(), facts(), install(id=INSTALL, disk="S1"), report) == disk


@each_sample("disks-*/*")
@pytest.mark.parametrize("rest", [{}, {"install": INSTALL, "state": "Writing"}], ids=["reshaped", "alike"])
def test_a_disk_with_a_newer_stamp_is_held_with_that_cause_and_left_as_it_is(file, rest, tmp_path):
    server = Server(tmp_path / "disk", file.read_bytes())
    server.write(
        stamp_offset(server.size), (MAGIC + json.dumps({"format": 2} | rest).encode()).ljust(STAMP_BYTES, b"\0")
    )
    server.lasts = 0  # any write would be seen as a power cut
    report = AgentReport.model_validate(boot(server)[REPORT])
    for rule in (disk_to_write, disk_to_erase):
        with pytest.raises(Held, match="stamped by a newer release"):
            rule(host(), facts(), install(id=INSTALL, disk="S1", sanitizing=True), report)


@each_sample("agent-*")
def test_what_an_earlier_agent_sent_loads_whole_and_a_newer_protocol_is_refused(file):
    exchange = json.loads(file.read_text())
    assert_whole(exchange["firstBoot"], FirstBoot.model_validate(exchange["firstBoot"]))
    for sent in (earlier["sent"] for earlier in exchange["boots"]):
        assert_whole(sent[REPORT], AgentReport.model_validate_json(json.dumps(sent[REPORT])))
        assert_whole(sent[RESULT], OrderResult.model_validate_json(json.dumps(sent[RESULT])))
    with pytest.raises(ValidationError) as refusal:
        AgentReport.model_validate_json('{"disks": {}, "protocol": 2}')
    assert "2 is newer than this release" in refusal.value.errors()[0]["msg"], "the gateway answers with the first"


@each_sample("agent-*")
def test_the_agent_carries_out_kept_orders_as_it_did_then(file, tmp_path):
    tools.fetch(Console())
    exchange, server = json.loads(file.read_text()), Server(tmp_path / "disk")
    for kept_boot in exchange["boots"]:
        # sfdisk gives a new partition a random id, so only the blank disk's fingerprint is as it was then.
        order = kept_boot["order"] | (
            {"expect": examine(server)["fingerprint"]} if kept_boot is not exchange["boots"][0] else {}
        )
        for disk in kept_boot["sent"][REPORT]["disks"]:
            disk["content"] = {key: disk["content"].get(key) for key in ("state", "install")}
        assert lost(kept_boot["sent"], boot(server, order, base64.b64decode(exchange["image"]))) == []
    assert examine(server)["state"] == "Blank"
