"""Reads the pages of a BMC that Temper depends on, for a bug report."""

import contextlib
from collections.abc import Iterator
from urllib.parse import urlsplit

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.api.fields import nests_deeper
from temper.drivers.bmc.redfish.errors import Unsupported
from temper.drivers.bmc.redfish.line import MAX_MEMBERS, Line
from temper.drivers.bmc.redfish.login import ROOT

MAX_PAGES = 500
MAX_NESTING = 30
_FOLLOWED = ("Systems", "Managers", "ManagedBy", "Members", "EthernetInterfaces", "VirtualMedia", "SettingsObject")
_HOLDING_LINKS = ("Links", "Actions", "@Redfish.Settings")


def read_pages(line: Line, address: str) -> dict[str, Json]:
    """By path. A page that the BMC refuses is left out. Accounts, sessions and logs are never read."""
    pages = {ROOT.rstrip("/"): line.read(ROOT)}
    wanted = dict.fromkeys([address, *_links(pages[ROOT.rstrip("/")])])  # the root may not lead to its system
    tried = {"", "/redfish", *pages}
    while wanted and len(tried) < MAX_PAGES:
        del wanted[link := next(iter(wanted))]
        if (path := urlsplit(link).path.rstrip("/")) not in tried:
            tried.add(path)
            with contextlib.suppress(HTTPError, Unsupported, TypeError, ValueError):
                pages[path] = line.read(link)
                wanted |= dict.fromkeys(_links(pages[path]))
    return {path: page for path, page in pages.items() if not nests_deeper(page, MAX_NESTING)}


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
