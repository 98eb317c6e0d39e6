"""Which file of an OCI artifact is installed."""

from hypothesis import given
from hypothesis import strategies as st

from temper.api.problems import Polling
from temper.rules.images.artifacts import TITLE, Descriptor, File, Place, choose_file, entries_to_read
from tests.properties.strategies import one

ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64", "unknown": None}
disk_types = one("", "raw", "qemu", "hyperv")


def descriptor(number, **more):
    return Descriptor(digest=f"sha256:{number:064x}", **more)


def numbered(make, *parts):
    return st.lists(st.tuples(*parts), max_size=5).map(lambda rows: [make(n, *row) for n, row in enumerate(rows)])


def file(number, title, disk_type, of_container):
    return File(descriptor(number, annotations={TITLE: title}), Place(disk_type=disk_type), of_container)


def entry(number, architecture, disk_type):
    return descriptor(number, platform={"architecture": architecture}, annotations={"disktype": disk_type})


def chosen(files, checksum=None):
    try:
        return choose_file("image", files, checksum)
    except Polling as refusal:
        said = refusal.problem
    assert said.remedy
    assert said.message.isprintable()
    return None


@given(numbered(file, one("a.raw", "b.qcow2.zst", "SUMS", "initrd.img", "\x1b[2J"), disk_types, st.booleans()))
def test_order_decides_nothing_and_a_checksum_gets_its_own_file_or_none(files):
    choice = chosen(files)
    assert choice == chosen(files[::-1])
    assert choice is None or not choice.of_container
    for wanted in files:
        assert chosen(files, wanted.layer.digest) == (None if wanted.of_container else wanted)
    assert chosen(files, descriptor(99).digest) is None


@given(numbered(entry, one(*ARCHITECTURES), disk_types), one(None, "amd64", "arm64"))
def test_an_index_never_gives_two_architectures_or_another_than_is_asked_for(entries, wanted):
    offered = {ARCHITECTURES[each.platform.architecture] for each in entries} - {None}
    try:
        taken = {ARCHITECTURES[each.platform.architecture] for each in entries_to_read("image", entries, wanted)}
    except Polling:
        assert wanted not in (None, *offered)
    else:
        assert taken == ({wanted} if wanted and offered else {"amd64"} if len(offered) > 1 else offered)
