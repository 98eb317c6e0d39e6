"""Asks for a lease as each client of its argument would, and prints what each is to boot. Run it in a namespace."""

import json
import random
import socket
import sys

from dpkt import dhcp

BROADCAST_FLAG = 0x8000
BOOT_FILE = 67


def exchange(link, mac, kind, options):
    xid = random.getrandbits(32)
    opts = [(dhcp.DHCP_OPT_MSGTYPE, bytes([kind])), *options]
    request = dhcp.DHCP(chaddr=bytes.fromhex(mac.replace(":", "")), xid=xid, flags=BROADCAST_FLAG, opts=opts)
    for _ in range(60):  # the server may still be starting
        link.sendto(bytes(request), ("255.255.255.255", 67))
        try:
            while (reply := dhcp.DHCP(link.recv(2048))).xid != xid:
                pass
        except TimeoutError:
            continue
        return reply
    raise SystemExit("No DHCP server answers.")


def boot_of(link, mac, client_type, user_class):
    options = [(dhcp.DHCP_OPT_PARAM_REQ, bytes([1, 3, 43, 60, 66, BOOT_FILE]))]
    if client_type is not None:
        vendor = f"{'HTTP' if client_type in (16, 19) else 'PXE'}Client:Arch:{client_type:05}:UNDI:003016"
        options += [(93, client_type.to_bytes(2)), (dhcp.DHCP_OPT_VENDOR_ID, vendor.encode())]
    if user_class:
        options.append((77, user_class.encode()))
    offer = exchange(link, mac, dhcp.DHCPDISCOVER, options)
    options += [(50, offer.yiaddr.to_bytes(4)), (54, dict(offer.opts)[54])]
    ack = exchange(link, mac, dhcp.DHCPREQUEST, options)
    assert dict(ack.opts)[dhcp.DHCP_OPT_MSGTYPE] == bytes([dhcp.DHCPACK])
    assert told_in(ack) == told_in(offer)
    return told_in(ack)


def told_in(reply):
    options = dict(reply.opts)
    file, vendor = options.get(BOOT_FILE, reply.file), options.get(dhcp.DHCP_OPT_VENDOR_ID, b"")
    return file.rstrip(b"\0").decode(), socket.inet_ntoa(reply.siaddr.to_bytes(4)), vendor.decode()


if __name__ == "__main__":
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, sys.argv[1].encode())
        link.bind(("", 68))
        link.settimeout(0.5)
        print(json.dumps([boot_of(link, *client) for client in json.loads(sys.argv[2])]))
