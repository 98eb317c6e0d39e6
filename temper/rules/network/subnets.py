"""Which Subnets can be used, and which of their addresses are free. Ranges are never walked, so size costs nothing."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from temper.api.problems import Problem, Reason
from temper.api.subnet import Subnet, SubnetSpec
from temper.state.subnet_record import SubnetFacts

IpAddress = IPv4Address | IPv6Address
Span = tuple[int, int]


def network_of(spec: SubnetSpec) -> IPv4Network | IPv6Network:
    return ip_network(spec.cidr, strict=False)


def is_checked(subnet: Subnet, facts: SubnetFacts | None) -> bool:
    return facts is not None and facts.cidr == subnet.spec.cidr


def fault_of(subnet: Subnet, neighbours: Iterable[Subnet], facts: dict[str, SubnetFacts]) -> Problem | None:
    """Of two that overlap, the one that got its CIDR later is at fault. `facts` is by Subnet name."""
    if mistakes := list(_mistakes(subnet.spec)):
        message = f"Subnet {subnet.name} is invalid: {'; '.join(mistakes)}."
        return Problem(reason=Reason.SUBNET_INVALID, message=message, remedy="Correct it.")

    def seniority(candidate: Subnet) -> tuple[float, str]:
        known = facts.get(candidate.name)
        return known.since.timestamp() if known and known.since and is_checked(candidate, known) else float(
            "inf"
        ), candidate.name

    def first_overlap(candidate: Subnet) -> Subnet | None:
        return next((other for other in standing if network_of(other.spec).overlaps(network_of(candidate.spec))), None)

    standing: list[Subnet] = []  # a Subnet that overlaps an older one does not count against later ones
    for senior in sorted(
        (neighbour for neighbour in neighbours if seniority(neighbour) < seniority(subnet)), key=seniority
    ):
        if first_overlap(senior) is None:
            standing.append(senior)
    if other := first_overlap(subnet):
        message = f"Subnet {subnet.name} ({subnet.spec.cidr}) overlaps Subnet {other.name} ({other.spec.cidr})."
        return Problem(reason=Reason.SUBNET_OVERLAPS, message=message, remedy="Change its cidr, or delete it.")
    return None


def _mistakes(spec: SubnetSpec) -> Iterator[str]:
    network = network_of(spec)
    for span in spec.ranges:
        start, end = ip_address(span.start), ip_address(span.end)
        if start not in network or end not in network:
            yield f"the range {start} to {end} is not within {network}"
        elif int(start) > int(end):
            yield f"the range {start} to {end} ends before it starts"
    for excluded in spec.exclude:
        if not ip_network(excluded, strict=False).overlaps(network):
            yield f"the exclusion {excluded} is not within {network}"
    astray = routers_astray(spec)
    for router in _routers(spec):
        if router.version != network.version:
            yield f"the router {router} is not IPv{network.version}"
        elif router in astray:
            yield f"the router {router} is not within {network} (if that is meant, set onLink)"
        elif router in network and network.num_addresses == 1:
            yield f"the router {router} is its only address"
    for route in spec.routes:
        if ip_network(route.to, strict=False).version != network.version:
            yield f"the route to {route.to} is not IPv{network.version}"


def is_off_link(spec: SubnetSpec, router: IpAddress) -> bool:
    """Whether a system must be told that it can reach this router directly."""
    return router not in network_of(spec) and not (router.version == 6 and router.is_link_local)


def routers_astray(spec: SubnetSpec) -> list[IpAddress]:
    """The routers that lie outside a CIDR with room for them, without onLink. That is most often a mistake."""
    allowed = spec.on_link or network_of(spec).num_addresses == 1
    return [] if allowed else [router for router in _routers(spec) if is_off_link(spec, router)]


def _routers(spec: SubnetSpec) -> list[IpAddress]:
    return [ip_address(router) for router in (spec.gateway, *(route.via for route in spec.routes)) if router]


def _host_span(spec: SubnetSpec) -> Span:
    network = network_of(spec)
    first, last = int(network.network_address), int(network.broadcast_address)
    if network.num_addresses <= 2:  # a point-to-point link uses both
        return first, last
    return first + 1, last - (network.version == 4)


def can_be_fixed(spec: SubnetSpec, address: IpAddress) -> bool:
    first, last = _host_span(spec)
    return address in network_of(spec) and first <= int(address) <= last and address not in _routers(spec)


def free_spans(spec: SubnetSpec, taken: Iterable[IpAddress]) -> list[Span]:
    """The free address ranges in ascending order, with both ends included. The Subnet must have no fault."""
    network, (first, last) = network_of(spec), _host_span(spec)
    ranges = [(int(ip_address(span.start)), int(ip_address(span.end))) for span in spec.ranges] or [(first, last)]
    singles = (*taken, *_routers(spec), *map(ip_address, spec.nameservers))
    blocked = [(int(address), int(address)) for address in singles if address in network]
    blocked += [(int(block[0]), int(block[-1])) for block in (ip_network(text, strict=False) for text in spec.exclude)]
    blocked.sort(reverse=True)

    free, at = [], first
    for start, end in sorted(ranges):
        at, end = max(at, start), min(end, last)
        while at <= end:
            if blocked and blocked[-1][0] <= at:
                at = max(at, blocked.pop()[1] + 1)
            else:
                until = min(end, blocked[-1][0] - 1) if blocked else end
                free.append((at, until))
                at = until + 1
    return free


def can_be_chosen(spec: SubnetSpec, address: IpAddress) -> bool:
    return address in network_of(spec) and any(start <= int(address) <= end for start, end in free_spans(spec, []))


def first_free(spec: SubnetSpec, taken: Iterable[IpAddress]) -> IpAddress | None:
    spans = free_spans(spec, taken)
    return type(network_of(spec).network_address)(spans[0][0]) if spans else None
