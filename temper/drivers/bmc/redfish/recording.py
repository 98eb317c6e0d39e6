"""Reads the pages of a BMC that Temper depends on, for a bug report."""

import json
from collections.abc import Iterator
from urllib.parse import urlsplit

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.api.fields import nests_deeper
from temper.drivers.bmc.redfish.anonymous import REFUSED, anonymous
from temper.drivers.bmc.redfish.errors import NO_ANSWER, ODD_ANSWER, Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import MAX_MEMBERS, Line
from temper.drivers.bmc.redfish.login import ROOT

MAX_PAGES = 500
MAX_NESTING = 30
MAX_SILENCES = 3
_FOLLOWED = (
    "Systems",
    "Managers",
    "ManagedBy",
    "Members",
    "EthernetInterfaces",
    "Processors",
    "VirtualMedia",
    "SettingsObject",
)
_HOLDING_LINKS = ("Links", "Actions", "@Redfish.Settings")


def record(line: Line, address: str) -> dict[str, Json]:
    """By name, the files of DMTF's mockup layout. A refusal is a custom.json, as the project libredfish keeps one."""
    pages = _read_pages(line, address)
    sound = {path: page for path, page in pages.items() if not nests_deeper(page, MAX_NESTING)}
    files = {}
    for path, page in anonymous(sound).items():
        if status := page.pop(REFUSED, None):
            files[f"{path}/custom.json"] = {"status": status, "body": json.dumps(page)}
        else:
            files[f"{path}/index.json"] = page
    return files


def _read_pages(line: Line, address: str) -> dict[str, Json]:
    """By path. Accounts, sessions and logs are never read."""
    pages = {ROOT.rstrip("/"): line.read(ROOT)}
    wanted = dict.fromkeys([address, *_links(pages[ROOT.rstrip("/")])])  # the root may not lead to its system
    tried, silences = {"", "/redfish", *pages}, 0
    while wanted and len(tried) < MAX_PAGES and silences < MAX_SILENCES:
        del wanted[link := next(iter(wanted))]
        try:
            if (path := urlsplit(link).path.rstrip("/")) not in tried:
                tried.add(path)
                pages[path] = line.read(link)
                wanted |= dict.fromkeys(_links(pages[path]))
        except HTTPError as error:
            pages[path] = {REFUSED: error.status_code, "error": {"@Message.ExtendedInfo": error.extended_info or []}}
        except (Misbehaved, Unsupported, *ODD_ANSWER):
            continue  # a faulty BMC is what a recording is for
        except NO_ANSWER:
            silences += 1
    return pages


def _links(page: Json) -> Iterator[str]:
    is_manager = "ManagerType" in page  # its interfaces are the BMC's own
    for name, value in page.items():
        if name == "@Redfish.ActionInfo" and isinstance(value, str):
            yield value
        elif name in _FOLLOWED and not (is_manager and name == "EthernetInterfaces"):
            links = value[:MAX_MEMBERS] if isinstance(value, list) else [value]
            yield from (str(link["@odata.id"]) for link in links if isinstance(link, dict) and "@odata.id" in link)
        elif isinstance(value, dict) and (name in _HOLDING_LINKS or name.startswith("#")):
            yield from _links(value)
