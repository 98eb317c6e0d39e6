import contextlib
import io
import json

import pycdlib
import pytest

from temper.ramdisk import drivers
from temper.ramdisk.slot import SLOT_BYTES, SLOT_PATH, BootIso, Overflow, fill
from workers.gateway.ranges import wanted_range


@pytest.mark.parametrize("piece", [999, 2048, 2**20])
def test_the_iso_has_its_settings_however_it_is_cut_up(tmp_path, piece):
    blank = pycdlib.PyCdlib()
    blank.new()
    for name, content in {"/A.;1": b"a" * 5000, SLOT_PATH: b" " * SLOT_BYTES, "/Z.;1": b"z" * 5000}.items():
        blank.add_fp(io.BytesIO(content), len(content), name)
    blank.write(str(tmp_path / "iso"))
    slot = fill({"token": "t" * 9000})
    with contextlib.closing(BootIso(tmp_path / "iso")) as iso:
        served = b"".join(iso.read(slot, offset, piece) for offset in range(0, iso.size, piece))
    original = (tmp_path / "iso").read_bytes()
    assert served == original.replace(b" " * SLOT_BYTES, slot) != original
    assert json.loads(slot) == {"token": "t" * 9000}


def test_settings_that_do_not_fit_are_refused():
    with pytest.raises(Overflow, match="fewer routes"):
        fill({"network": "x" * SLOT_BYTES})


@pytest.mark.parametrize(
    ("header", "part"),
    [
        *[("bytes=0-0", range(1)), ("bytes=10-19", range(10, 20)), ("bytes=90-500", range(90, 100))],
        *[("bytes=0-", range(100)), ("Bytes=99-", range(99, 100)), ("bytes=-10", range(90, 100))],
        ("bytes=-500", range(100)),
        *[(header, range(0)) for header in ("bytes=100-", "bytes=100-200", "bytes=-0", "bytes=9-3")],
        *[
            (header, None)
            for header in ("", "bytes=-", "bytes=0-1,5-6", "lines=1-2", "bytes=a-b", f"bytes={'9' * 5000}-")
        ],
    ],
    ids=lambda value: str(value)[:20],
)
def test_ranges(header, part):
    assert wanted_range(header, 100) == part


def test_drivers_come_with_what_they_need_and_nothing_that_could_assemble_or_mount():
    listing = (
        "kernel/drivers/scsi/mpt3sas/mpt3sas.ko: kernel/lib/x.ko\nkernel/drivers/md/raid1.ko:\nkernel/fs/xfs/xfs.ko:"
    )
    assert drivers.choose(listing) == {"kernel/drivers/scsi/mpt3sas/mpt3sas.ko", "kernel/lib/x.ko"}
