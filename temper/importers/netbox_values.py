"""NetBox's values as Temper's. Its names may be any text, where Kubernetes takes few characters."""

import re
import unicodedata
from ipaddress import ip_address

from temper.importers import values
from temper.importers.source import Field
from temper.rules.network.subnets import IpAddress

SITE, LOCATION = "netbox/site", "netbox/location"


def address_in(at: Field) -> IpAddress | None:
    """NetBox writes each address with its prefix length."""
    return at.need(lambda text: ip_address(text.partition("/")[0]))


def plain(text: str, signs: str = "") -> str:
    """ASCII letters and digits, and `signs` between them. Accents go, and all else becomes dashes."""
    return re.sub(f"[^A-Za-z0-9{signs}]+", "-", _without_accents(text)).strip("-_.")


def _without_accents(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def _fitted(word: str, of: Field, key: str, fallback: str) -> str:
    """A word that has lost letters may no longer tell its object from others, so it gets the object's id."""
    lost = any(char.isalnum() and not char.isascii() for char in _without_accents(of[key].text))
    if word and len(word) <= 63 and not lost:
        return word
    return f"{word[:50].rstrip('-_.') or fallback}-{plain(of['id'].text)}"


def label(of: Field, key: str = "slug") -> str:
    """A label's value for an object such as a site, or nothing if there is no object."""
    return _fitted(plain(of[key].text, "_.-"), of, key, "id") if of else ""


def host_name(device: Field) -> str:
    key = "name" if device["name"] else "serial"
    try:
        word = values.name(device[key].text)
    except ValueError:
        word = plain(device[key].text).lower()
    return _fitted(word, device, key, "device")


def tags_of(one: Field) -> set[str]:
    return {tag["slug"].text for tag in one["tags"].items()}


def words_in(*texts: str) -> set[str]:
    return set(re.findall("[a-z]+", " ".join(texts).lower()))
