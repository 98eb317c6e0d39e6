"""A stand-in for NetBox's REST API, and an inventory that fills either it or the real one.
tests/peers/test_netbox.py compares the answers of the two."""

import http.server
import json
from collections import defaultdict
from contextlib import contextmanager
from ipaddress import ip_interface, ip_network
from urllib.parse import parse_qs, urlsplit

from tests.support import in_process, serving
from tests.unit.importing import Printed

TOKEN = "0123456789abcdef0123456789abcdef01234567"
PAGE = 50
OWNER = "assigned_object_id"
DEVICES, INTERFACES, MACS = "dcim/devices", "dcim/interfaces", "dcim/mac-addresses"
PREFIXES, RANGES, ADDRESSES = "ipam/prefixes", "ipam/ip-ranges", "ipam/ip-addresses"
REFERS_TO = {
    **{key: f"dcim/{key}s" for key in ("site", "location", "rack", "manufacturer")},
    **dict.fromkeys(("oob_ip", "primary_ip4", "primary_ip6"), ADDRESSES),
    **dict.fromkeys(("vlan", "untagged_vlan", "tagged_vlans"), "ipam/vlans"),
    **dict.fromkeys(("parent", "lag", "bridge"), INTERFACES),
    "device": DEVICES,
    "device_type": "dcim/device-types",
    "vrf": "ipam/vrfs",
    "tags": "extras/tags",
}
DEFAULTS = {
    **dict.fromkeys(("serial", "description"), ""),
    **dict.fromkeys(("mgmt_only", "mark_connected", "mark_utilized", "mark_populated"), False),
    **dict.fromkeys(("power_outlet_count", "console_server_port_count", "front_port_count"), 0),
    "status": "active",
    "enabled": True,
    "tags": [],
    "tagged_vlans": [],
    "custom_fields": {},
}


class StandIn:
    def __init__(self):
        self.lists, self.requests, self.token, self.page = defaultdict(dict), [], TOKEN, PAGE
        self.meddle = lambda path, query: None
        """May change the lists, or give another answer: a status, a body and headers."""

    def add(self, path, **body):
        key = max(self.lists[path], default=0) + 1
        self.lists[path][key] = body | {"id": key}
        return key

    def change(self, path, key, **body):
        self.lists[path][key] |= body

    def _brief(self, path, key):
        one = self.lists[path][key]
        names = one.keys() & {"id", "name", "slug", "model", "vid", "address", "manufacturer", "mac_address"}
        return {name: self._shown(path, one, name) for name in names}

    def _shown(self, path, one, name):
        value = one.get(name, DEFAULTS.get(name))
        roles = {DEVICES: "dcim/device-roles", PREFIXES: "ipam/roles", RANGES: "ipam/roles"}
        if name == "scope" and one.get("scope_id"):
            return self._brief(f"{one['scope_type'].replace('.', '/')}s", one["scope_id"])
        if name == "mac_addresses":
            return [self._brief(MACS, key) for key, mac in self.lists[MACS].items() if mac[OWNER] == one["id"]]
        if name == "mac_address" and one.get("primary_mac_address"):
            return self.lists[MACS][one["primary_mac_address"]]["mac_address"]
        if value and (other := roles.get(path) if name == "role" else REFERS_TO.get(name)):
            return [self._brief(other, key) for key in value] if isinstance(value, list) else self._brief(other, value)
        return {"value": value} if value and name in ("status", "type", "role") else value

    def _matches(self, path, one, key, wanted):
        if key == "parent":
            return any(ip_interface(one["address"]).ip in ip_network(cidr) for cidr in wanted)
        if key == "device_id" and path == ADDRESSES:
            one = self.lists[INTERFACES].get(one.get(OWNER), {})
        if key == "region_id":
            one = self.lists["dcim/sites"][one["site"]]
        if key.endswith("_id"):
            return str(one.get(key.removesuffix("_id"))) in wanted
        if key == "tag":
            return set(wanted) <= {tag["slug"] for tag in self._shown(path, one, "tags")}
        return self._shown(path, one, key)["value" if key == "status" else "slug"] in wanted

    def answer(self, target, authorization):
        parts = urlsplit(target)
        path, query = parts.path.removeprefix("/api/").rstrip("/"), parse_qs(parts.query)
        self.requests.append((target, authorization))
        if other := self.meddle(path, query):
            return other
        if not parts.path.startswith("/api/"):
            return 404, b"<html>Page Not Found</html>", {}
        if not authorization:
            return 403, {"detail": "Authentication credentials were not provided."}, {}
        if authorization.partition(" ")[2] != self.token:
            return 403, {"detail": f"Invalid v{2 if 'nbt_' in authorization else 1} token"}, {}
        for key, slugs in (("site", "dcim/sites"), ("role", "dcim/device-roles"), ("tag", "extras/tags")):
            for slug in set(query.get(key, ())) - {one["slug"] for one in self.lists[slugs].values()}:
                return 400, {key: [f"Select a valid choice. {slug} is not one of the available choices."]}, {}
        filters = {key: query[key] for key in query.keys() - {"fields", "ordering", "limit", "offset", "exclude"}}
        found = [one for one in self.lists[path].values() if all(self._matches(path, one, *f) for f in filters.items())]
        start = int(query["offset"][0])
        end = start + min(self.page, int(query["limit"][0]))
        names = set(query["fields"][0].split(",")) - ({"site"} if path == PREFIXES else set())  # gone since 4.2
        results = [{name: self._shown(path, one, name) for name in names} for one in found[start:end]]
        # As behind a proxy that does not pass on the Host header. Nothing listens on this port.
        more = f"https://127.0.0.1:1{parts.path}?offset={end}" if end < len(found) else None
        return 200, {"count": len(found), "next": more, "results": results}, {}

    @contextmanager
    def serving(self, tls=None):
        netbox = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, headers = netbox.answer(self.path, self.headers["Authorization"])
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": str(len(body))} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with serving(Handler, tls) as self.url:
            yield self


def run_import(url, *flags, token=TOKEN):
    done = in_process("import", "netbox", url, *flags, env={"NETBOX_TOKEN": token})
    done.printed = Printed(done.stdout, done.stderr.splitlines())
    return done


class Inventory:
    """Writes to either NetBox, with the bodies that its API takes."""

    def __init__(self, netbox):
        self.add, self.change = netbox.add, netbox.change
        self.region = self.named("dcim/regions", "Europe")
        self.fra, self.ams = self.named("dcim/sites", "FRA1", region=self.region), self.named("dcim/sites", "AMS1")
        self.server = self.named("dcim/device-roles", "Server")
        maker = self.named("dcim/manufacturers", "Dell")
        self.model = self.add("dcim/device-types", manufacturer=maker, model="PowerEdge R650", slug="r650")
        self.tags = {name: self.named("extras/tags", name) for name in ("gateway", "pxe", "temper")}

    def named(self, path, name, **body):
        return self.add(path, name=name, slug=name.lower().replace(" ", "-"), **body)

    def device(self, name, bmc=None, **body):
        usual = {"site": self.fra, "role": self.server, "device_type": self.model}
        device = self.add(DEVICES, name=name, **usual | body)
        if bmc:
            self.change(DEVICES, device, oob_ip=self.address(bmc, self.interface(device, "mgmt", mgmt_only=True)))
        return device

    def interface(self, device, name, *macs, primary=True, **body):
        interface = self.add(INTERFACES, device=device, name=name, **{"type": "25gbase-x-sfp28"} | body)
        made = [self.add(MACS, mac_address=mac, **self._on(interface)) for mac in macs]
        if made and primary:
            self.change(INTERFACES, interface, primary_mac_address=made[-1])
        return interface

    def address(self, address, interface=None, **body):
        return self.add(ADDRESSES, address=address, **self._on(interface) | body)

    def prefix(self, prefix, site=None, **body):
        return self.add(
            PREFIXES, prefix=prefix, **({"scope_type": "dcim.site", "scope_id": site} if site else {}) | body
        )

    def range(self, start, end, **body):
        return self.add(RANGES, start_address=start, end_address=end, **body)

    def _on(self, interface):
        return {"assigned_object_type": "dcim.interface", OWNER: interface} if interface else {}


def fill(netbox):
    """Two sites, with more devices, interfaces and addresses than one page holds."""
    new = Inventory(netbox)
    hall = new.named("dcim/locations", "Hall 1", site=new.fra)
    a1, b2 = (
        new.add("dcim/racks", name="A1", site=new.fra),
        new.add("dcim/racks", name="B 2", site=new.fra, location=hall),
    )
    other_a1 = new.add("dcim/racks", name="A1", site=new.ams)
    native, storage = new.add("ipam/vlans", name="Provisioning", vid=10), new.add("ipam/vlans", name="ceph", vid=30)

    new.prefix("198.51.0.0/16", status="container")
    new.prefix("192.0.2.0/24", new.fra)
    new.prefix("198.51.100.0/24", new.fra, vlan=native)
    new.prefix("198.51.100.224/28", status="reserved")
    new.prefix(
        "203.0.113.0/25",
        vlan=storage,
        role=new.named("ipam/roles", "Storage"),
        scope_type="dcim.location",
        scope_id=hall,
    )
    new.prefix("203.0.113.128/25", new.ams)
    new.prefix("2001:db8::/64", vlan=native, scope_type="dcim.region", scope_id=new.region)
    new.address("198.51.100.1/24", tags=[new.tags["gateway"]])
    new.address("203.0.113.1/25", role="vrrp")
    new.address("203.0.113.21/25", status="reserved", vrf=new.add("ipam/vrfs", name="blue"))
    new.range("198.51.100.200/24", "198.51.100.219/24", mark_populated=True)
    new.range("203.0.113.20/25", "203.0.113.29/25", mark_populated=True, tags=[new.tags["temper"]])

    db = new.device("DB-1", "192.0.2.5/24", rack=b2, location=hall, serial="7XK2M93", tags=[new.tags["temper"]])
    bond = new.interface(db, "bond0", type="lag", mode="tagged", untagged_vlan=native, tagged_vlans=[storage])
    new.interface(db, "eno1", "00:00:5E:00:53:F0", "00:00:5E:00:53:F1")
    new.interface(db, "NIC.Integrated.1-1-1", "00:00:5E:00:53:F2", lag=bond)
    new.interface(db, "Slot 1/2", "00:00:5E:00:53:F3", lag=bond, primary=False)
    new.change(DEVICES, db, primary_ip4=new.address("198.51.100.5/24", bond))
    new.address("2001:db8::5/64", bond)
    new.address("203.0.113.5/25", new.interface(db, "bond0.30", type="virtual", parent=bond))

    odd = new.device("<b>Büro</b> \x1b[31m{{ 7 }}", site=new.ams, rack=other_a1, status="staged")
    new.address("192.0.2.6/24", new.interface(odd, "iDRAC", "00:00:5E:00:53:F4", mgmt_only=True))
    new.device("spare", site=new.ams, status="inventory")
    new.device("sw-1", "192.0.2.2/24", rack=a1, role=new.named("dcim/device-roles", "Leaf Switch"))
    new.device("pdu-1", "192.0.2.3/24", rack=a1, role=new.named("dcim/device-roles", "PDU"))
    for number in range(PAGE + 5):
        web = new.device(f"web-{number}", f"192.0.2.{100 + number}/24", rack=a1, status="planned")
        nic = new.interface(web, "eno1", f"00:00:5E:00:53:{number:02X}")
        new.address(f"198.51.100.{10 + 2 * number}/24", nic)
