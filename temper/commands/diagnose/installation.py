"""The checks of `temper doctor` that a kubeconfig is enough for."""

from collections.abc import Iterator
from datetime import timedelta

from temper.api.base import GROUP, VERSION, Json, Kind, now
from temper.clients.kubernetes import Kube, KubeError, path_of
from temper.clients.many import map_concurrently
from temper.commands.diagnose.checks import Check, Verdict
from temper.commands.diagnose.services import silent_watcher, watcher_leases
from temper.commands.diagnose.situation import Situation, label
from temper.manifests import crds
from temper.rules.nodes.drain import listing

CRD = Kind("CustomResourceDefinition", "customresourcedefinitions", "apiextensions.k8s.io/v1")
REPORTS_WITHIN = timedelta(minutes=1)
REVIEWS = "/apis/authorization.k8s.io/v1"
_OWN = "hosts hostprofiles machineclasses metalmachines subnets nodesets nodeservices noderollouts"
_CORE = ("secrets", "configmaps", "events")
# Verbs, and the resources that each is needed on. What only an optional feature needs is left out.
TO_LOOK = {"get list": f"{_OWN} records"}
TO_COMMAND = {"patch": "hosts metalmachines nodesets noderollouts", "create": "noderollouts", "delete": "metalmachines"}
PROCESSES = {
    "temper-worker": {
        "get list patch": "hosts metalmachines subnets nodesets noderollouts",
        "list watch": "hostprofiles consolerequests",
        "patch": "consolerequests/status",
        "delete": "consolerequests",
        "get": "machineclasses nodeservices secrets configmaps",
        "create delete": "metalmachines",
        "get list create update delete": "records addressleases",
    },
    "temper-watcher": {
        "list watch": f"{_OWN} addressleases records secrets configmaps",
        "patch": " ".join(f"{plural}/status" for plural in _OWN.split()),
        "create": "events",
    },
    "temper-gateway": {"get": "hosts machineclasses metalmachines secrets", "get watch update": "records"},
}


async def check_crds(kube: Kube) -> Check:
    cure = "Install those of this release: upgrade the chart, or apply deploy/crds."
    try:
        served = {resource["name"] for resource in (await kube.request("GET", f"/apis/{GROUP}/{VERSION}"))["resources"]}
    except KubeError as error:
        if error.status != 404:
            raise
        served = set()
    if absent := [
        definition.model.KIND.name for definition in crds.DEFINITIONS if definition.model.KIND.plural not in served
    ]:
        return Check.fault("CRDs", f"These are missing: {', '.join(absent)}.", cure)
    wanted = [crds.crd(definition) for definition in crds.DEFINITIONS]
    try:
        found = await map_concurrently(
            wanted, lambda crd: kube.request("GET", path_of(CRD, None, crd["metadata"]["name"]))
        )
    except KubeError as error:
        if error.status != 403:
            raise
        return Check.ok("CRDs", f"All {len(wanted)} are installed. You may not read them, to compare their fields.")
    if lacking := [field for ours, theirs in zip(wanted, found, strict=True) for field in fields_lacking(ours, theirs)]:
        return Check.fault("CRDs", f"They are older than this command, and lack {listing(lacking)}.", cure)
    return Check.ok("CRDs", f"All {len(wanted)} are installed, with every field of this release.")


def fields_lacking(wanted: Json, installed: Json) -> list[str]:
    def fields(crd: Json) -> Iterator[str]:
        for version in crd["spec"]["versions"]:
            if version["name"] == VERSION:
                yield from _paths(version["schema"]["openAPIV3Schema"], crd["spec"]["names"]["kind"])

    return sorted(set(fields(wanted)) - set(fields(installed)))


def _paths(schema: Json, path: str) -> Iterator[str]:
    yield path
    for name, part in schema.get("properties", {}).items():
        yield from _paths(part, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _paths(schema[key], path)


async def check_own_rights(kube: Kube, namespace: str | None) -> Check:
    name, where = "Your rights", f"in {namespace or 'every namespace'}"
    if denied := await _denied(kube, namespace, TO_LOOK):
        return Check.fault(name, f"You may not {listing(denied)} {where}.", "Most commands need that. Ask for a Role.")
    if denied := await _denied(kube, namespace, TO_COMMAND):
        return Check(name=name, verdict=Verdict.WARNING, message=f"You may look, but not {listing(denied)} {where}.")
    return Check.ok(name, f"You may look and command {where}.")


async def check_processes_rights(kube: Kube, namespaces: list[str], home: str) -> Check:
    name, faults = "Temper's rights", []
    try:
        for account, needs in PROCESSES.items():
            if await kube.get_raw(Kind("ServiceAccount", "serviceaccounts", "v1"), home, account) is None:
                cure = "If Temper runs in another namespace, give --system-namespace."
                return Check.skipped(name, f"There is no ServiceAccount {account} in {home}.", cure)
            for namespace in namespaces:
                if denied := await _denied(kube, namespace, needs, (home, account)):
                    faults.append(f"{account} may not {listing(denied)} in {namespace}.")
    except KubeError as error:
        if error.status != 403:
            raise
        return Check.skipped(name, "You may not ask what others may do.")
    if faults:
        cure = "Upgrade the chart. If it confines Temper to some namespaces, add this one."
        return Check.fault(name, " ".join(faults[:10]), cure)
    return Check.ok(name, f"Worker, watcher and gateway have what they need in {listing(namespaces)}.")


async def _denied(
    kube: Kube, namespace: str | None, needs: dict[str, str], account: tuple[str, str] | None = None
) -> list[str]:
    """What the person, or else a ServiceAccount, may not do."""
    subject: Json = {}
    if account:
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account[0]}"]
        subject = {"user": ":".join(("system:serviceaccount", *account)), "groups": groups}

    async def refusal(need: tuple[str, str]) -> str | None:
        resource, _, part = need[1].partition("/")
        attributes = {"verb": need[0], "group": "" if resource in _CORE else GROUP, "resource": resource}
        attributes |= {"subresource": part, "namespace": namespace or ""}
        path = f"{REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
        review = await kube.request("POST", path, {"spec": {"resourceAttributes": attributes, **subject}})
        return None if review["status"].get("allowed") else " ".join(need)

    pairs = [
        (verb, resource)
        for verbs, resources in needs.items()
        for verb in verbs.split()
        for resource in resources.split()
    ]
    return list(filter(None, await map_concurrently(pairs, refusal)))


async def check_watcher(kube: Kube, situation: Situation, home: str, api_server_ahead: float) -> Check:
    time = now() + timedelta(seconds=api_server_ahead)
    created = (
        (resource, resource.metadata.creation_timestamp) for resource in situation.resources if resource.status is None
    )
    if unseen := [label(resource) for resource, since in created if since and time - since > REPORTS_WITHIN]:
        cure = "Check that temper-watcher runs, and serves their namespace."
        return Check.fault("Watcher", f"It has never reported on {listing(unseen)}.", cure)
    try:
        leases = await watcher_leases(kube, home)
    except KubeError as error:
        if error.status != 403:
            raise
        return Check.skipped("Watcher", f"You may not list the Leases in {home}.")
    if not leases:
        cure = "If it runs in another namespace, give --system-namespace."
        return Check.skipped("Watcher", f"None has taken a Lease in {home}, as with --leader-elect it would.", cure)
    problem = silent_watcher(leases, time)
    return Check.of("Watcher", problem) if problem else Check.ok("Watcher", "It holds its Lease.")
