"""Properties of what the gateway and the agent parse: each gives the right answer, or its own kind of refusal."""

import contextlib
import io
import json
import struct
import uuid
import zlib
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from temper.agent import first_boot, mbr, stream
from temper.agent.gpt import MAX_PARTITIONS, partition_ids
from temper.agent.link import OutOfStep, as_sent
from temper.agent.linux.inventory import Seen, describe
from temper.agent.log import LINE_LENGTH, LINES
from temper.agent.orders import carry_out
from temper.agent.stamp import MAGIC, MIB, STAMP_BYTES, examine, stamp_offset, write_stamp
from temper.api.reports import AgentReport, Content, Disk, FirstBoot, Order, OrderResult
from temper.clients.tokens import Grant, Purpose, Signer
from temper.drivers.firstboot.cloud_init import first_boot_script
from temper.rules.images.checksums import digest_for
from workers.gateway.agent_log import AgentLog
from workers.gateway.bootable import Unsupported, check_bootable
from workers.gateway.ranges import wanted_range

quick = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

# Not hypothesis's own alphabet, whose tables take seconds to build.
LETTERS = 'ab01 /.-_=%"\\{}\n\r\t\0\x1b\x7f\x85é\u2028\U0001f600'
words = st.text(LETTERS, max_size=12)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.just("\ud800") | st.just("x" * 5000),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@st.composite
def spoilt(draw, value):
    """`value`, with anything at all in one place."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 9)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        changed = value.copy()
        changed[key] = draw(spoilt(value[key]))
        return changed
    return draw(anything)


@st.composite
def damaged(draw, whole):
    at = draw(st.integers(0, len(whole)))
    return whole[:at] + draw(st.binary(max_size=4)) + whole[at + draw(st.sampled_from([0, 1, 4, len(whole)])) :]


# Tokens

OLD, NEW = b"o" * 32, b"n" * 32
names = st.text("ab01.-", max_size=12)
grants = st.builds(Grant, st.sampled_from(Purpose), names, names, words)


@quick
@given(grants)
def test_a_token_gives_back_its_grant_for_its_own_purpose_and_while_its_key_is_accepted(grant):
    token = Signer(OLD).sign(grant)
    assert token.replace("-", "a").replace("_", "a").isalnum()
    assert [Signer(NEW, OLD).verify(token, purpose) for purpose in Purpose] == [
        grant if purpose == grant.purpose else None for purpose in Purpose
    ]
    assert Signer(NEW).verify(token, grant.purpose) is None
    assert Signer(OLD).verify(Signer(NEW, OLD).sign(grant), grant.purpose) is None


@quick
@given(grants, st.data())
def test_no_other_text_passes_for_a_token(grant, data):
    token = Signer(OLD).sign(grant)
    other = data.draw(damaged(token.encode())).decode(errors="surrogateescape")
    assert Signer(OLD).verify(other, grant.purpose) == (grant if other == token else None)


@quick
@given(names, words)
def test_a_join_token_is_the_same_at_each_stage_of_a_rotation(namespace, install):
    began = Signer(OLD).key_id
    stages = (Signer(OLD), Signer(OLD, NEW), Signer(NEW, OLD))
    assert len({signer.join_token(namespace, install, began) for signer in stages}) == 1


# Ranges


@quick
@given(st.integers(0, 20), st.integers(0, 25), st.integers(0, 25))
def test_a_range_is_the_slice_that_it_names(size, first, last):
    file = list(range(size))
    assert list(wanted_range(f"bytes={first}-{last}", size)) == file[first : last + 1]
    assert list(wanted_range(f"bytes={first}-", size)) == file[first:]
    assert list(wanted_range(f"bytes=-{last}", size)) == (file[-last:] if last else [])


@quick
@given(st.lists(st.sampled_from(["bytes=", "-", ",", " ", "7", "²", "9" * 39, "9" * 5000])), st.integers(0, 2**40))
def test_no_range_reaches_outside_the_file(pieces, size):
    part = wanted_range("bytes=" + "".join(pieces), size)
    assert not part or 0 <= part.start < part.stop <= size


# What servers send

CONTENT = {"state": "Installed", "install": "i", "fingerprint": "f", "partitions": ["p"]}
DISK = {"path": "/dev/sda", "size": 1, "serial": "s", "links": ["l"], "sectorSize": 512, "content": CONTENT}
BODIES = {
    AgentReport: {"protocol": 1, "bootId": "b", "systemUuid": "u", "macs": ["m"], "disks": [DISK]},
    OrderResult: {"order": "o", "error": "e", "erased": {"/dev/sda": "Overwrite"}},
    FirstBoot: {"bootId": "b", "systemUuid": "u", "addresses": ["192.0.2.1"], "sshPort": 22, "sshHostKeys": ["k"]},
}


@pytest.mark.parametrize("model", BODIES)
@quick
@given(st.data())
def test_a_report_is_refused_or_else_bounded_and_read_back_from_its_record_unchanged(model, data):
    whole = BODIES[model]
    body = data.draw(spoilt(whole).map(json.dumps) | damaged(json.dumps(whole).encode()))
    try:
        report = model.model_validate_json(body)
    except ValidationError:
        return
    stored = json.dumps(report.to_json(), allow_nan=False)
    assert model.model_validate(json.loads(stored)) == report
    assert len(stored) < 5000


@quick
@given(words)
def test_no_text_rides_in_an_address(zone):
    with pytest.raises(ValidationError):
        FirstBoot.model_validate_json(json.dumps(BODIES[FirstBoot] | {"addresses": [f"2001:db8::1%{zone}"]}))


@quick
@given(st.lists(st.lists(words | st.sampled_from(["TOKEN", "x" * 198]), max_size=3).map("".join), max_size=50))
def test_a_kept_log_is_short_and_printable_and_has_no_token(lines):
    kept = AgentLog(lines=lines).tail("TOKEN")
    assert len(kept) == min(len(lines), LINES)
    assert all(line.isprintable() and len(line) <= LINE_LENGTH and "TO" not in line for line in kept)


@quick
@given(st.dictionaries(words, words))
def test_the_first_boot_script_carries_any_settings(given):
    carried = []
    exec(first_boot_script(given).splitlines()[-1], {"main": carried.append})
    assert [first_boot.decode(value) for value in carried] == [given]


# Checksum files

FORMS = ["{hex}  {name}", "{hex} *./{name}", "SHA256 ({name}) = {hex}"]
hexes = st.binary(min_size=32, max_size=32).map(bytes.hex)


@quick
@given(
    st.dictionaries(st.text("ab()=.", max_size=4).map("f{}.img".format), hexes, min_size=1, max_size=4),
    st.sampled_from(FORMS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_each_listed_image_gets_its_own_checksum(listed, form, end, encoding):
    sums = end.join(["# a comment", *(form.format(hex=hex_, name=name) for name, hex_ in listed.items())])
    for name, hex_ in listed.items():
        assert digest_for(f"https://images.example/{name}?a=b", sums.encode(encoding)) == f"sha256:{hex_}"


@quick
@given(damaged(f"{'a' * 64}  ours.img\n{'b' * 64}  other.img\n".encode()))
def test_a_damaged_checksum_file_never_gives_another_image_s_checksum(sums):
    with contextlib.suppress(ValueError):
        assert digest_for("https://images.example/ours.img", sums) != f"sha256:{'b' * 64}"


# The stream

images = st.lists(st.binary(min_size=8, max_size=8) | st.just(bytes(8)), min_size=1, max_size=5)


def packed(pieces):
    digest = stream.Digest()
    frames = b"".join(stream.frames(((8 * number, piece) for number, piece in enumerate(pieces)), digest))
    return frames, str(digest)


def unpacked(frames, size, digest):
    disk = bytearray(size)
    for offset, data in stream.blocks(io.BytesIO(frames).read, size, digest):
        assert offset + len(data) <= size
        disk[offset : offset + len(data)] = data
    return disk


@quick
@given(images, st.data())
def test_a_stream_gives_its_image_and_a_damaged_one_gives_no_other(pieces, data):
    (frames, digest), image = packed(pieces), b"".join(pieces)
    assert unpacked(frames, len(image), digest) == image
    with contextlib.suppress(stream.Damaged):
        assert unpacked(data.draw(damaged(frames)), len(image), digest) == image


@pytest.mark.parametrize("body", [zlib.compress(bytes(MIB))[:-9], zlib.compress(bytes(MIB + 1))], ids=["short", "long"])
def test_a_block_whose_checksum_is_never_reached_is_not_given_out(body):
    """The agent judges the image by its first block, long before the stream's digest can show the damage."""
    blocks = stream.blocks(io.BytesIO(struct.pack(">QI", 0, len(body)) + body + bytes(12)).read, 4 * MIB, "")
    with pytest.raises(stream.Damaged):
        next(blocks)


@quick
@given(st.integers(0, 2**64 - 1) | st.just(0), st.sampled_from([0, 1, MIB, 3 * MIB]))
def test_no_frame_unpacks_to_more_than_a_block_or_past_the_image(offset, length):
    body = zlib.compress(bytes(length), 1) if length < MIB else ZEROS[length]
    blocks = stream.blocks(io.BytesIO(struct.pack(">QI", offset, len(body)) + body).read, 4 * MIB, "")
    with pytest.raises(stream.Damaged):  # noqa: PT012  # it has no end, nor the right digest
        for at, data in blocks:
            assert len(data) <= stream.BLOCK
            assert at + len(data) <= 4 * MIB


ZEROS = {length: zlib.compress(bytes(length), 1) for length in (MIB, 3 * MIB)}


# Disks

numbers = {bits: st.integers(0, 130) | st.integers(0, 2**bits - 1) for bits in (32, 64)}
tables = st.builds(
    lambda first, count, size, entries: (
        bytes(512) + struct.pack("<8s64xQII", b"EFI PART", first, count, size).ljust(512, b"\0") + entries
    ),
    st.just(2) | numbers[64],
    numbers[32],
    st.just(128) | numbers[32],
    st.binary(min_size=48, max_size=300),
)


@quick
@given(tables, st.integers(0, 1400) | st.none())
def test_any_partition_table_gives_a_few_ids_and_is_taken_or_refused_as_an_image(tmp_path, table, cut):
    ids = partition_ids(head := table[:cut])
    assert len([uuid.UUID(id_) for id_ in ids]) <= MAX_PARTITIONS
    (tmp_path / "image").write_bytes(head)
    with contextlib.suppress(Unsupported):
        check_bootable(tmp_path / "image", len(head))


_MBR_ENTRY = st.builds(
    struct.Struct("<B3xB3xII").pack, st.sampled_from([0, 0x80]), st.integers(0, 255), numbers[32], numbers[32]
)


@quick
@given(st.binary(max_size=446), st.lists(_MBR_ENTRY, max_size=4), st.integers(0, 600) | st.none())
def test_any_mbr_gives_a_few_ids_and_is_taken_or_refused_as_an_image(tmp_path, code, entries, cut):
    head = (code.ljust(446, b"\0") + b"".join(entries).ljust(64, b"\0") + b"\x55\xaa")[:cut]
    assert len(mbr.partition_ids(head)) <= len(entries)
    (tmp_path / "image").write_bytes(head)
    with contextlib.suppress(Unsupported):
        assert check_bootable(tmp_path / "image", 2**41) == ["amd64/Legacy"]


class Sparse:
    """A disk of which only the first bytes and the stamp's block are kept."""

    size = 16 * MIB

    def __init__(self, head=b"", stamp=b""):
        self.head, self.stamp = head, stamp

    def read(self, offset, length):
        return (self.stamp if offset == stamp_offset(self.size) else self.head)[:length].ljust(length, b"\0")

    def write(self, offset, data):
        assert (offset, len(data)) == (stamp_offset(self.size), STAMP_BYTES)
        self.stamp = data

    def sync(self):
        pass


@pytest.fixture
def small_edges(monkeypatch):
    monkeypatch.setattr("temper.agent.stamp.EDGE", 8192)  # hashing both real ones would take most of the time


@pytest.mark.usefixtures("small_edges")
@quick
@given(st.uuids(), st.sampled_from(["Writing", "Installed", "Erasing"]), st.booleans())
def test_a_stamp_is_read_back_but_installed_counts_only_with_its_own_table(install, state, own_table):
    disk = Sparse(b"\1" * 568 + (install.bytes_le if own_table else b"another's table!"))
    write_stamp(disk, str(install), state)
    found = examine(disk)
    counts = own_table or state != "Installed"
    assert (found["state"], found.get("install")) == ((state, str(install)) if counts else ("Unknown", None))


STAMP = {"format": 1, "install": str(uuid.UUID(int=1)), "state": "Writing"}


@pytest.mark.usefixtures("small_edges")
@quick
@given(
    tables,
    spoilt(STAMP).map(lambda stamp: MAGIC + json.dumps(stamp).encode()) | damaged(MAGIC + json.dumps(STAMP).encode()),
)
def test_whatever_is_on_a_disk_can_be_reported_and_is_never_blank(head, stamp):
    content = Content.model_validate_json(json.dumps(examine(Sparse(head, stamp))))
    assert content.state in ("Unknown", "Writing")
    assert (content.install is None) == (content.state == "Unknown")


# Orders


@pytest.mark.usefixtures("small_edges")
@quick
@given(words.filter(bool), words | st.just("x" * 5000))
def test_an_order_for_other_content_or_of_an_unknown_kind_touches_no_disk(expect, action):
    disk = Sparse(b"data")
    platform = SimpleNamespace(open=lambda _: contextlib.nullcontext(disk))
    order = Order(id="o", action="Erase", disk="d", expect=examine(disk)["fingerprint"], install="i").to_json()
    for stale in ({"expect": expect}, {"others": {"e": expect}}):
        with pytest.raises(OutOfStep):
            carry_out(platform, None, order | stale)
    result = OrderResult.model_validate_json(json.dumps(carry_out(platform, None, order | {"action": action})))
    assert "does not know the order" in result.error
    assert disk.stamp == b""


@pytest.mark.usefixtures("small_edges")
@quick
@given(st.binary(max_size=8).map(lambda raw: raw.decode(errors="surrogateescape")), st.sampled_from([1, 1000]))
def test_the_gateway_takes_whatever_a_failed_program_has_said(said, times):
    def run(*command):
        raise OSError(said * times)

    disk = Sparse(b"data")
    platform = SimpleNamespace(open=lambda _: contextlib.nullcontext(disk), run=run, boot_mode="UEFI")
    order = Order(id="o", action="AddBootEntry", disk="d", expect=examine(disk)["fingerprint"], install="i")
    assert OrderResult.model_validate_json(as_sent(carry_out(platform, None, order.to_json()))).error is not None


# lsblk

# Firmware puts any bytes into these, and Python keeps those that are not UTF-8 as lone surrogates.
labels = st.none() | words | st.just("x" * 300) | st.just("caf\udce9")
rows = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["sda", "sdb", "nvme0n1", "loop0", "mmcblk0boot0"]),
        "type": st.sampled_from(["disk", "disk", "rom", None]),
        "size": st.none() | st.integers(0, 2**63 - 1),
        "rota": st.none() | st.booleans(),
        "log-sec": st.sampled_from([None, 0, 512, 520, 4096]),
        **dict.fromkeys(["serial", "wwn", "hctl", "model", "vendor", "tran"], labels),
    }
)


@quick
@given(st.lists(st.builds(Seen, rows, words, st.lists(labels.filter(bool), max_size=3)), max_size=3))
def test_the_gateway_takes_every_disk_that_lsblk_can_list(devices):
    for disk in describe(devices):
        assert Disk.model_validate_json(as_sent(disk | {"content": CONTENT})).size > 0
