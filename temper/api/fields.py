"""Field types that the API server checks just as pydantic does."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Literal

import durationpy
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema
from yarl import URL

from temper.api.base import Json, Model
from temper.api.problems import Problem, Reason, UserError

VALIDATIONS = "x-kubernetes-validations"
MAX_NESTING = 100
"""The limit for free-form fields. Python's and Ansible's libraries recurse, and fail at a few hundred levels."""


def rule(expression: str, message: str, field: str | None = None) -> Json:
    """A CEL rule for the API server. `field` is the one that its error names."""
    return {"rule": expression, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def checked_by(*rules: Json) -> ConfigDict:
    return ConfigDict(json_schema_extra={VALIDATIONS: list(rules)})


def immutable(field: str, cure: str) -> Json:
    # On the parent, because a rule on the field itself does not see it being added or removed.
    same = f"has(self.{field}) == has(oldSelf.{field}) && (!has(self.{field}) || self.{field} == oldSelf.{field})"
    return rule(same, f"cannot be changed; {cure}", field)


@dataclass(frozen=True)
class Shaped:
    """Text of a certain shape. A CEL rule rather than `pattern`, whose error is the bare expression."""

    pattern: str
    message: str
    max_length: int

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        matches = rule(self._expression(), self.message)
        return {**handler(schema), "maxLength": self.max_length, VALIDATIONS: [matches]}

    def _expression(self) -> str:
        return f"self.matches(r'^({self.pattern})$')"

    def _accepts(self, value: str) -> bool:
        return re.fullmatch(self.pattern, value) is not None

    def _check(self, value: str) -> str:
        if len(value) > self.max_length or not self._accepts(value):
            raise ValueError(self.message)
        return value


@dataclass(frozen=True)
class Parsed(Shaped):
    """Text that no pattern describes well: here `pattern` is a CEL expression, and `parse` checks the same."""

    parse: Callable[[str], object]

    def _expression(self) -> str:
        return self.pattern

    def _accepts(self, value: str) -> bool:
        try:
            return self.parse(value) is not None
        except ValueError:
            return False


_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_PORT = r"([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_HOST_AND_PORT = rf"([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:{_PORT})?"
_URL = rf"https?://{_HOST_AND_PORT}(/[!-~]*)?"

Name = Annotated[str, Shaped(rf"{_LABEL}(\.{_LABEL})*", "must be the name of an object, such as r1-u07", 253)]
PlainName = Annotated[str, Field(pattern=rf"^{_LABEL}(\.{_LABEL})*$", max_length=253)]
"""Inside long lists, where the API server finds a rule with a better message too costly."""
Site = Annotated[str, Shaped(_LABEL, "must be lower-case letters, digits and dashes, such as fra-1", 63)]
Mac = Annotated[
    str, Shaped(r"([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}", "must be a MAC address such as 00:00:5e:00:53:07", 64)
]
Fingerprint = Annotated[
    str, Shaped(r"SHA256:[A-Za-z0-9+/]{43}", "must be SHA256: and 43 characters, as `ssh-keygen -l` prints it", 128)
]
Url = Annotated[str, Shaped(_URL, "must be an http:// or https:// URL with no spaces, user or password", 2048)]
OCI = "oci://"
_REPOSITORY = r"(/[a-z0-9]+(([.]|__?|-+)[a-z0-9]+)*)+"
ImageUrl = Annotated[
    str,
    Shaped(
        rf"{_URL}|{OCI}{_HOST_AND_PORT}{_REPOSITORY}(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?(@sha256:[0-9a-f]{{64}})?",
        "must be an http:// or https:// URL, oci://REGISTRY/NAME:TAG or oci://REGISTRY/NAME@sha256:<64 hex digits>, "
        "with no spaces, user or password, and NAME in lower case",
        2048,
    ),
]
BmcAddress = Annotated[
    str,
    Shaped(
        rf"{_URL}|ipmi://{_HOST_AND_PORT}/?",
        "must be an http:// or https:// URL, or ipmi://HOST[:PORT], with no spaces, user or password",
        2048,
    ),
]
Architecture = Literal["amd64", "arm64"]
Checksum = Annotated[
    str,
    Shaped(
        rf"sha256:[0-9A-Fa-f]{{64}}|sha512:[0-9A-Fa-f]{{128}}|{_URL}",
        "must be sha256:<64 hex digits>, sha512:<128 hex digits>, or the URL of a checksum file",
        2048,
    ),
]
DURATION = r"(0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2}"
Duration = Annotated[str, Shaped(DURATION, "must be a duration such as 90s, 10m or 1h30m", 32)]
_QUANTITY = r"[0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?"
Quantity = Annotated[str, Shaped(_QUANTITY, "must be a size such as 64Gi or 480G", 32)]
Speed = Annotated[str, Shaped(r"[0-9]{1,6}(\.[0-9]{1,3})?[MGT]", "must be bits a second, such as 25G or 100M", 16)]
NetworkName = Annotated[str, Shaped(r"[a-z][-a-z0-9_]*", "must be a lower-case word, such as ctlplane", 63)]
InterfaceName = Annotated[str, Shaped(r"[A-Za-z][-A-Za-z0-9_]*", "must be an interface's name, such as bond0", 15)]
_network = functools.partial(ip_network, strict=False)
Ip = Annotated[str, Parsed("isIP(self)", "must be an IP address", 45, ip_address)]
_DNS_NAME = r"([a-z0-9][-a-z0-9]*[.])*[a-z][-a-z0-9]*"


def ip_or_name(text: str) -> object:
    """Equal for all spellings of one address."""
    return text if re.fullmatch(_DNS_NAME, text) else ip_address(text)


def is_ip(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


IpOrName = Annotated[
    str, Parsed(f"isIP(self) || self.matches('^{_DNS_NAME}$')", "must be an IP address or a DNS name", 253, ip_or_name)
]
Cidr = Annotated[str, Parsed("isCIDR(self)", "must be a CIDR such as 198.51.100.0/24", 49, _network)]
IpOrCidr = Annotated[str, Parsed("isIP(self) || isCIDR(self)", "must be an IP address or a CIDR", 49, _network)]
_PERCENT = "^([1-9][0-9]?|100)%$"
# No CEL rule: before 1.34 Kubernetes takes such a value to be of any length, and the rule to be too costly.
Amount = Annotated[
    Annotated[int, Field(ge=1)] | Annotated[str, Field(pattern=_PERCENT)],
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 1, "pattern": _PERCENT}),
]

_NESTING = (dict, list)


def nests_deeper(value: object, levels: int) -> bool:
    """Iterative, since the value may be deep enough to overflow the stack."""
    level = [value]
    for _ in range(levels):
        members = (part.values() if isinstance(part, dict) else part for part in level if isinstance(part, _NESTING))
        if not (level := [member for listed in members for member in listed if isinstance(member, _NESTING)]):
            return False
    return True


def _shallow(value: Json) -> Json:
    if nests_deeper(value, MAX_NESTING):
        raise ValueError(f"nests more than {MAX_NESTING} levels deep")
    return value


FreeForm = Annotated[Json, AfterValidator(_shallow)]


def has_sound_host(url: str) -> bool:
    """False for a host that passes the pattern of `Url`, but to which no connection could even be tried."""
    try:
        parts = URL(url, encoded=True)
        host = parts.raw_host or ""
        if parts.raw_authority.startswith("["):
            return ip_address(host).version == 6
        # Each of these refuses some names: one that is no Punycode, and one with an empty or a long label.
        return bool(parts.host) and len(host.encode("idna").removesuffix(b".")) <= 253
    except ValueError:
        return False


def bad_address(field: str, url: str) -> Problem | None:
    if has_sound_host(url):
        return None
    return Problem(
        reason=Reason.ADDRESS_INVALID,
        message=f"{field} is a bad address: its host is neither a host name nor an IP address.",
        remedy="Correct it. Only an IPv6 address goes in brackets, and each part of a name has 1 to 63 characters.",
    )


def share_of(amount: int | str, total: int) -> int:
    """A percentage is rounded down, but not to nothing."""
    return amount if isinstance(amount, int) else max(total * int(amount.removesuffix("%")) // 100, 1)


def checked_name(name: str) -> str:
    """Checks a name that a person has typed."""
    try:
        return TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise UserError(f"{name!r} is not a name. Use lower-case letters, digits, dashes and dots.") from None


def seconds(duration: str) -> float:
    return float(durationpy.from_str(duration).total_seconds())


def size_in_bytes(quantity: str) -> int:
    """0 for an invalid quantity, so that one Host's bad status or Record does not stop the choice among all Hosts."""
    if not re.fullmatch(_QUANTITY, quantity):
        return 0
    number = quantity.rstrip("kKMGTPi")
    unit = quantity.removeprefix(number)
    power = "KMGTP".index(unit[0].upper()) + 1 if unit else 0
    return int(Decimal(number) * (1024 if unit.endswith("i") else 1000) ** power)


class SecretRef(Model):
    """A Secret in the same namespace."""

    name: Name
    """The Secret's name."""


class SecretKeyRef(SecretRef):
    """One value of a Secret in the same namespace."""

    key: str | None = Field(None, max_length=253)
    """Left out: the usual key for this field."""


class Requirement(Model):
    model_config = checked_by(
        rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
            "values",
        )
    )

    key: str
    """A label's name."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is tested."""
    values: list[str] = Field(default_factory=list)
    """For In and NotIn."""

    def matches(self, labels: dict[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Model):
    """A Kubernetes label selector."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all have these values."""
    match_expressions: list[Requirement] = Field(default_factory=list, max_length=64)
    """Requirements that must all hold."""

    def matches(self, labels: dict[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )
