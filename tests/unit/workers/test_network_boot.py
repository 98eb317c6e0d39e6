"""The gateway's DHCP, TFTP and HTTP on their real ports, over Records in memory."""

import asyncio
import contextlib
import json
import random
import socket
import struct
import uuid
from datetime import timedelta
from ipaddress import IPv4Address
from types import SimpleNamespace

import pytest
from dpkt import dhcp as wire
from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import Metadata, now
from temper.api.host import Hardware, Serials
from temper.api.problems import UserError
from temper.clients.tokens import Purpose, Signer
from temper.lab import boot_iso
from temper.lab.folder import free_ports
from temper.ramdisk.slot import BootFile, BootIso
from temper.rules.hosts import network_boot
from temper.rules.hosts.identity import uuid_of_serials
from temper.state.operation import Operation
from temper.state.record import HostRecord
from tests.support import PATIENCE
from tests.unit.builders import OTHER_UUID, UUID, facts, host
from workers.gateway.netboot import dhcp, invitations, tftp
from workers.gateway.netboot.files import Files
from workers.gateway.netboot.listeners import origin_of, serving

SIGNER, ADDRESS = Signer(b"key"), IPv4Address("127.0.0.1")
MAC, OTHER_MAC = "00:00:5e:00:53:09", "00:00:5e:00:53:0a"
FOLDER = f"00-00-5e-00-53-09/{UUID}/amd64"
AS_IPXE = {77: b"iPXE", 175: bytes([0x13, 1, 1, 0x18, 1, 1])}


def request(mac=MAC, id_=UUID, client_type=7, vendor=b"PXEClient:Arch", kind=wire.DHCPDISCOVER, more=None, **fields):
    options = {53: bytes([kind]), 60: vendor, 93: client_type.to_bytes(2)} | (more or {})
    options |= {97: b"\0" + uuid.UUID(id_).bytes_le} if id_ else {}
    return bytes(wire.DHCP(chaddr=bytes.fromhex(mac.replace(":", "")), opts=list(options.items()), **fields))


class Site:
    """Also stands in for `Records`."""

    def __init__(self, folder):
        boot_iso.write(folder / "agent.iso")
        ports = dict(zip(("dhcp_port", "pxe_port", "tftp_port", "network_boot_port"), free_ports(4), strict=True))
        self.settings = SimpleNamespace(network_boot="proxy", network_boot_address=ADDRESS, **ports)
        self.records, self.reads, self.lines = {}, 0, contextlib.ExitStack()
        self.invitations = invitations.Invitations(self, SIGNER)
        isos = {"amd64": BootIso(folder / "agent.iso")}
        self.files = Files(origin_of(self.settings), isos, self.invitations, self, SIGNER, self.slot_for)

    async def slot_for(self, _, credential):
        return json.dumps(credential).encode()

    async def get(self, _, namespace, name):
        self.reads += 1
        return self.records.get(name)

    async def update(self, record, change):
        change(record := record.model_copy(deep=True))
        return self.put(record)

    def put(self, record):
        self.records[record.spec.name] = record
        self.invitations.take_in((record.namespace, record.name), record.manifest())
        return record

    def invite(self, name="h", id_=UUID, key=SIGNER.key_id, ago=0, **spec):
        server = facts(name, hardware=Hardware(uuid=id_))
        boot = network_boot.invite(host(**{"bootMAC": MAC} | spec), server, name, key, now() - timedelta(minutes=ago))
        server.operation = Operation(type="Provision", id="o", network_boot=boot)
        return self.put(HostRecord(metadata=Metadata(name=f"host.{name}", namespace="default"), spec=server))

    def offered(self, datagram):
        asked = dhcp.read_request(datagram, wire.DHCPDISCOVER)
        return asked and self.files.offer(asked)

    async def exchange(self, port, *datagrams, own=("127.0.0.1", 0)):
        """The first answer to any of them. The port stays taken, or its next user would be mistaken for this one."""
        line = self.lines.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        line.setblocking(False)
        line.bind(own)
        for datagram in datagrams:
            line.sendto(datagram, ("127.0.0.1", getattr(self.settings, port)))
        return await asyncio.get_running_loop().sock_recv(line, 2000)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(tftp, "RESENDS", int(PATIENCE / tftp.RESEND_SECONDS))  # curl may stall

    def run(act):
        async def acted():
            site, errors = Site(tmp_path), []
            asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
            async with asyncio.timeout(PATIENCE), serving(site.settings, site.files):
                with site.lines:
                    await act(site)
            assert errors == []

        asyncio.run(acted())

    return run


async def curl(*arguments):
    process = await asyncio.create_subprocess_exec("curl", "-sf", "--noproxy", "*", *arguments, stdout=-1)
    content, _ = await process.communicate()
    return content if process.returncode == 0 else None


@pytest.mark.parametrize(
    ("asking", "mode", "file"),
    [
        ({"client_type": 0}, "Legacy", f"{FOLDER}/undionly.kpxe"),
        ({}, "UEFI", f"{FOLDER}/snponly.efi"),
        ({"client_type": 9}, "UEFI", f"{FOLDER}/snponly.efi"),
        ({"client_type": 16, "vendor": b"HTTPClient"}, "UEFI", f"URL/{FOLDER}/snponly.efi"),
        ({"client_type": 0, "more": AS_IPXE}, "Legacy", f"URL/{FOLDER}/agent.ipxe"),
        ({"client_type": 0, "more": {77: b"iPXE", 175: bytes([0x18, 1, 1])}}, "Legacy", f"{FOLDER}/undionly.kpxe"),
        ({}, "UEFISecureBoot", f"{FOLDER}/shimx64.efi"),
    ],
)
def test_each_firmware_is_offered_a_file_that_is_there_and_no_address(site, asking, mode, file):
    async def act(site):
        site.invite(boot={"mode": mode})
        for port, kind, answer in (("dhcp_port", wire.DHCPDISCOVER, b"\2"), ("pxe_port", wire.DHCPREQUEST, b"\5")):
            offer = wire.DHCP(await site.exchange(port, request(kind=kind, xid=7, **asking)))
            url = offer.file.rstrip(b"\0").decode()
            assert url == file.replace("URL", origin_of(site.settings))
            assert (offer.op, offer.xid, offer.yiaddr, offer.siaddr) == (wire.DHCP_OP_REPLY, 7, 0, int(ADDRESS))
            assert (dict(offer.opts)[53], dict(offer.opts)[60]) == (answer, asking.get("vendor", b"PXEClient"))
        content = await curl(url if "://" in url else f"tftp://127.0.0.1:{site.settings.tftp_port}/{url}")
        assert content == boot_iso.filler(url.rpartition("/")[2]) or content.startswith(b"#!ipxe")

    site(act)


def test_a_relay_gets_the_answer_on_its_own_dhcp_port_with_its_option_back(site):
    async def act(site):
        site.invite()
        relayed = request(giaddr=int(IPv4Address("127.0.0.2")), more={82: b"\1\2p7"})
        offer = wire.DHCP(await site.exchange("dhcp_port", relayed, own=("127.0.0.2", site.settings.dhcp_port)))
        assert (offer.giaddr, offer.flags, dict(offer.opts)[82]) == (int(IPv4Address("127.0.0.2")), 0x8000, b"\1\2p7")

    site(act)


def test_only_an_invited_server_of_this_site_is_answered_and_only_in_its_window(site):
    async def act(site):
        assert site.offered(request()) is None
        site.invite(key=Signer(b"another site's").key_id)
        assert site.offered(request()) is None
        site.invite(ago=11)
        assert site.offered(request()) is None
        assert [await site.files.find(f"{FOLDER}/{name}") for name in ("agent.ipxe", "initrd")] == [None, None]

        record = site.invite()
        assert site.offered(request())
        assert site.offered(request(id_=None))
        assert site.offered(request(vendor=b"udhcp")) is None
        assert site.offered(request(kind=wire.DHCPREQUEST)) is None
        assert site.offered(request(OTHER_MAC, OTHER_UUID)) is None

        site.invite("twin", OTHER_UUID)  # with the same MAC, by mistake
        assert site.offered(request(id_=None)) is None
        assert UUID in site.offered(request())

        record.spec.operation = None
        site.put(record)
        assert site.offered(request()) is None

    site(act)


def test_a_host_that_is_known_by_a_serial_does_not_get_the_server_of_another_host(site):
    async def act(site):
        serials = Serials(board="BOARD00042")
        record = site.invite()
        record.spec.hardware = Hardware(uuid=uuid_of_serials(serials), serials=serials)
        site.put(record)
        assert site.offered(request(id_=OTHER_UUID))
        other = site.invite("other", OTHER_UUID)
        other.spec.operation = None
        site.put(other)
        assert site.offered(request(id_=OTHER_UUID)) is None
        assert site.offered(request())
        site.invitations.take_in((other.namespace, other.name), None)
        assert site.offered(request(id_=OTHER_UUID))

    site(act)


def test_a_host_with_no_mac_is_known_by_its_uuid(site):
    async def act(site):
        site.invite(bootMAC=None)
        assert site.offered(request(OTHER_MAC))
        assert site.offered(request(OTHER_MAC, None)) is None

    site(act)


@pytest.mark.parametrize(
    ("asking", "says"),
    [
        ({"mac": OTHER_MAC}, f"asks to boot from the network as {OTHER_MAC}"),
        ({"id_": OTHER_UUID}, f"is of the server {OTHER_UUID}"),
        ({"client_type": 11}, "--boot-iso-arm64"),
        ({"client_type": 6}, "client type 6"),
    ],
)
def test_a_request_that_is_not_answered_leaves_its_cause_in_the_record(site, monkeypatch, asking, says):
    monkeypatch.setattr(invitations, "NOTE_AFTER_SECONDS", 0)

    async def act(site):
        site.invite()
        assert site.offered(request(**asking)) is None
        await asyncio.gather(*site.invitations._noting)
        assert says in str(network_boot.how_far(site.records["h"].spec.operation.network_boot))

    site(act)


def test_two_hosts_that_a_request_fits_are_both_told_so(site, monkeypatch):
    monkeypatch.setattr(invitations, "NOTE_AFTER_SECONDS", 0)

    async def act(site):
        site.invite()
        site.invite("twin", OTHER_UUID)
        assert site.offered(request(id_=None)) is None
        await asyncio.gather(*site.invitations._noting)
        for record in site.records.values():
            assert "fits another Host too" in network_boot.how_far(record.spec.operation.network_boot).message

    site(act)


def test_a_dhcp_packet_that_no_firmware_would_send_for_its_size_is_not_parsed():
    assert dhcp.read_request(request().ljust(1472, b"\0"), wire.DHCPDISCOVER)
    assert dhcp.read_request(request().ljust(65_000, b"\0"), wire.DHCPDISCOVER) is None


@pytest.mark.parametrize(("options", "answer"), [(b"", b"\0\3\0\1#!ipxe"), (b"tsize\x000\0", b"\0\6tsize")])
def test_a_tftp_request_may_be_padded_with_zeros(site, options, answer):
    async def act(site):
        assert (await site.exchange("tftp_port", b"\0\1boot.ipxe\0octet\0" + options + bytes(9))).startswith(answer)

    site(act)


def test_the_initrd_has_a_ticket_that_is_no_token_and_asking_for_it_costs_the_api_server_little(site):
    async def act(site):
        site.invite()
        initrd = await curl(f"tftp://127.0.0.1:{site.settings.tftp_port}/{FOLDER}/initrd")
        settings, root = initrd.removeprefix(b"070701").split(b"}", 1)
        ticket = json.loads(settings + b"}")["ticket"]
        assert root == boot_iso.filler("root.cpio.zst")
        assert (SIGNER.verify(ticket, Purpose.TICKET).subject, SIGNER.verify(ticket, Purpose.AGENT)) == ("o/h", None)
        for _ in range(200):
            await site.files.find(f"{FOLDER}/initrd")
        assert site.reads < 100

    site(act)


def test_tftp_sends_more_blocks_than_it_can_number_and_one_that_was_lost_again(site, monkeypatch):
    content = random.Random(0).randbytes(512 * 66_000)

    async def find(*_):
        return BootFile.of(content)

    async def act(site):
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(lambda: tftp.TftpServer(find), ("127.0.0.1", 0))
        with contextlib.closing(transport), socket.socket(type=socket.SOCK_DGRAM) as line:
            address = transport.get_extra_info("sockname")
            line.setblocking(False)
            line.sendto(b"\0\1large\0octet\0", address)
            assert [await loop.sock_recv(line, 600) for _ in range(2)] == [b"\0\3\0\1" + content[:512]] * 2
            assert await curl(f"tftp://127.0.0.1:{address[1]}/large") == content

    site(act)


@pytest.mark.parametrize(
    "path", ["../agent.iso", "/etc/passwd", "vmlinuz", "initrd", "shimx64.efi", f"{FOLDER}/../../../x", "\0"]
)
def test_no_other_path_leads_anywhere(site, path):
    async def act(site):
        site.invite()
        assert await site.files.find(path) is None

    site(act)


def test_malformed_packets_and_writes_get_no_answer_and_stop_nothing(site):
    luck = random.Random(0)

    def spoilt(whole):
        cut = whole[: luck.randrange(len(whole))]
        return cut + luck.randbytes(luck.randrange(40))

    async def act(site):
        site.invite()
        for _ in range(tftp.MAX_FOR_ONE_PEER):  # since it never acknowledges a block
            noise = [spoilt(request(OTHER_MAC, OTHER_UUID)) for _ in range(20)]
            assert wire.DHCP(await site.exchange("dhcp_port", *noise, request(xid=9))).xid == 9
            noise = [b"", b"\0\2boot.ipxe\0octet\0", *(spoilt(b"\0\1x\0octet") + b"\xff" for _ in range(20))]
            assert (await site.exchange("tftp_port", *noise, b"\0\1boot.ipxe\0octet\0")).startswith(b"\0\3\0\1#!ipxe")

    site(act)


@given(st.data())
def test_any_dhcp_packet_is_passed_over_or_can_be_answered(data):
    packet = bytearray(request(more=AS_IPXE | {82: b"port"}))
    for at, byte in data.draw(
        st.dictionaries(st.integers(0, 3) | st.integers(236, len(packet) - 1), st.integers(0, 255))
    ).items():
        packet[at] = byte
    asked = dhcp.read_request(bytes(packet[: data.draw(st.just(len(packet)) | st.integers(0, len(packet)))]), 1)
    if asked:
        answer = wire.DHCP(dhcp.write_answer(asked, wire.DHCPOFFER, ADDRESS, "file"))
        assert (answer.chaddr.hex(":"), answer.yiaddr) == (asked.mac, 0)


@given(
    st.integers(0, 7),
    st.lists(st.sampled_from([b"", b"\xff", b"octet", b"BlkSize", b"tsize", b"0", b"9" * 400, b"-1"])),
)
def test_any_tftp_packet_is_passed_over_or_gets_sound_options(opcode, words):
    packet = tftp.read_packet(struct.pack("!H", opcode) + b"\0".join(words) + b"\0")
    granted = tftp.agree(getattr(packet, "options", {}), 5)
    assert 512 <= int(granted.get("blksize", 512)) <= 1428
    assert granted.get("tsize", "5") == "5"


def test_a_port_that_is_taken_names_the_cure(site):
    async def act(site):
        with pytest.raises(UserError, match=r"Address already in use.*--network-boot=files"):
            async with serving(site.settings, site.files):
                pass

    site(act)
