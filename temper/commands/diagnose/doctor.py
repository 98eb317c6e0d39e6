"""`temper doctor`. A person can seldom reach BMCs and gateways, so a workflow has each site's worker check them."""

import asyncio
import contextlib
import time
from datetime import timedelta
from uuid import uuid4

from temporalio.client import WorkflowFailureError, WorkflowHandle

from temper.api.fields import checked_name
from temper.api.host import DEFAULT_SITE, Host
from temper.api.machine import MetalMachine
from temper.api.problems import UserError
from temper.clients import clocks
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.names import no_such
from temper.clients.temporal import TEMPORAL_ERRORS
from temper.commands.diagnose import checks, installation
from temper.commands.diagnose.causes import outages_in
from temper.commands.diagnose.checks import Check, Verdict
from temper.commands.diagnose.services import NO_ADDRESS, RPC_TIMEOUT, knows_temporal, reach_temporal
from temper.commands.diagnose.situation import Situation, read_situation
from temper.commands.diagnose.temporal_checks import check_temporal
from temper.state.examination import DOCTOR, BmcSight, Examination, Findings, SiteFindings
from temper.state.work import MAIN_QUEUE, Outcome, Ref, ansible_queue, site_queue

PICKUP_SECONDS = 20
WHOLE_TIMEOUT = timedelta(minutes=3)
BEYOND = "Workers, gateways, BMCs"


async def examine(kube: Kube, namespace: str | None, home: str, host_name: str | None = None) -> list[Check]:
    try:
        release, api_server_ahead = (await kube.request("GET", "/version"))["gitVersion"], await kube.clock_offset()
        found = [Check.ok("Kubernetes", f"{release} at {kube.address}."), await installation.check_crds(kube)]
    except KubeError as error:
        return [Check.fault("Kubernetes", f"{error}.", "Check the kubeconfig and its context.")]
    found.append(await installation.check_own_rights(kube, namespace and checked_name(namespace)))
    situation = Situation([], [], [])
    with contextlib.suppress(KubeError):  # the checks above say why
        situation = await read_situation(kube, namespace)
    host = await _host(kube, namespace or kube.default_namespace, host_name) if host_name else None
    in_use = sorted({resource.namespace for resource in situation.resources}) or [namespace or kube.default_namespace]
    found.append(await installation.check_processes_rights(kube, in_use, checked_name(home)))
    found.append(await installation.check_watcher(kube, situation, home, api_server_ahead))

    examination = Examination(sites=sites_in(situation))
    if host:
        examination.host = Ref(kind="Host", namespace=host.namespace, name=host.name)
        examination.host_site = host.spec.site
    ahead = {"This computer": -api_server_ahead}
    if knows_temporal():
        found += await _through_temporal(examination, ahead)
    else:
        found += [Check.of("Temporal and workers", outage) for outage in outages_in(situation)]
        cure = "Set it, and TEMPORAL_NAMESPACE and the TLS variables as for Temporal's own CLI."
        found.append((Check.fault if host else Check.skipped)(BEYOND, NO_ADDRESS, cure))
    return [*found, checks.clocks(ahead)]


async def _host(kube: Kube, namespace: str, name: str) -> Host:
    if host := await kube.get(Host, namespace, checked_name(name)):
        return host
    raise await no_such(kube, Host.KIND, namespace, name)


def sites_in(situation: Situation) -> list[str]:
    sites = {resource.spec.site for resource in situation.resources if isinstance(resource, Host)}
    machines = (resource.spec for resource in situation.resources if isinstance(resource, MetalMachine))
    return sorted(sites | {spec.site or DEFAULT_SITE for spec in machines if spec.pre_provisioned})


async def _through_temporal(examination: Examination, ahead: dict[str, float]) -> list[Check]:
    """Adds the clocks that it meets to `ahead`."""
    found: list[Check] = []
    try:
        client = await reach_temporal()
        found += await check_temporal(client)
        sent = time.time()
        handle = await client.start_workflow(
            DOCTOR,
            examination,
            id=f"doctor/{uuid4()}",
            task_queue=MAIN_QUEUE,
            result_type=Findings,
            execution_timeout=WHOLE_TIMEOUT,
            static_summary="temper doctor",
            rpc_timeout=RPC_TIMEOUT,
        )
        began = (await handle.describe(rpc_timeout=RPC_TIMEOUT)).start_time.timestamp()
        ahead["Temporal"] = ahead["This computer"] + clocks.offset(began, sent, time.time())
        if not await _is_taken_up(handle):
            await handle.terminate(reason="No worker took it up.", rpc_timeout=RPC_TIMEOUT)
            message = f"No worker has taken work from it in {PICKUP_SECONDS} s."
            fault = Check.fault(f"Queue {MAIN_QUEUE}", message, "Start temper-worker, of this release.")
            return [*found, fault, Check.skipped(BEYOND, "Only a worker can reach them.")]
        findings: Findings = await asyncio.wait_for(handle.result(), WHOLE_TIMEOUT.total_seconds() + PICKUP_SECONDS)
    except (WorkflowFailureError, TimeoutError):
        return [*found, Check.fault(BEYOND, "The workers did not finish their checks.", "Read their logs.")]
    except (UserError, *TEMPORAL_ERRORS) as error:
        return [Check.fault("Temporal", str(error)), Check.skipped(BEYOND, "They are asked through Temporal.")]
    found.append(Check.ok(f"Queue {MAIN_QUEUE}", "A worker answers."))
    found += [check for site in findings.sites for check in site_checks(site, ahead)]
    return found + (bmc_checks(examination.host.name, findings.bmc) if examination.host and findings.bmc else [])


async def _is_taken_up(handle: WorkflowHandle[object, Findings]) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PICKUP_SECONDS):
            async for event in handle.fetch_history_events(wait_new_event=True):
                if event.HasField("workflow_task_completed_event_attributes"):
                    return True
    return False


def site_checks(findings: SiteFindings, ahead: dict[str, float]) -> list[Check]:
    site, sight = findings.site, findings.redfish.value
    queues = {site_queue(site): findings.redfish.problem, ansible_queue(site): findings.ansible.problem}
    found = [
        Check.of(f"Queue {queue}", problem) if problem else Check.ok(f"Queue {queue}", "A worker answers.")
        for queue, problem in queues.items()
    ]
    gateway = f"Gateway of {site}"
    if sight is None:
        return [*found, Check.skipped(gateway, "Only the site's worker can reach it.")]
    ahead[f"A worker of {site}"] = sight.clock
    if sight.gateway_problem:
        return [*found, Check.of(gateway, sight.gateway_problem)]
    ahead[f"The gateway of {site}"] = sight.gateway_clock or 0
    return [*found, Check.ok(gateway, f"{sight.gateway_url} answers the worker, and shares its signing key.")]


def bmc_checks(host: str, outcome: Outcome[BmcSight]) -> list[Check]:
    name, sight = f"BMC of {host}", outcome.value
    if sight is None:
        assert outcome.problem
        return [Check.of(name, outcome.problem)]
    message = (
        f"It shows the pinned server ({sight.server}), power {sight.power}, power control, and a way to boot the agent."
    )
    return [
        Check.ok(name, message),
        *(Check(name=name, verdict=Verdict.WARNING, message=doubt) for doubt in sight.doubts),
    ]
