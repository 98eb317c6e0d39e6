"""What the watcher makes of Cluster API's objects: a TemperMachine's inputs, and the status of the provider's kinds."""

from temper.api.cluster_api import CLUSTERS, SKIP_REMEDIATION, owner_name
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.infrastructure import (
    TemperCluster,
    TemperClusterStatus,
    TemperMachine,
    TemperMachineStatus,
    TemperMachineTemplate,
    TemperMachineTemplateStatus,
    is_paused,
)
from temper.api.machine import MetalMachineStatus
from temper.api.machine_class import MachineClass
from temper.rules.cluster_api import machines as rules
from temper.rules.cluster_api.status import temper_cluster_status, temper_machine_status, template_status
from temper.rules.machines.cascades import orphaning_owner
from temper.rules.verdicts import Moment
from temper.state.record import HostRecord, MachineRecord
from workers.watcher.view import View


def of_owners(view: View, machine: TemperMachine) -> object:
    owner, secret = machine.owners.machine, _bootstrap_secret(view, machine)
    return (
        is_paused(machine, machine.owners.cluster),
        rules.gate(machine, has_secret=secret is not None),
        secret and secret.version,
        machine.cluster_name(owner),
        owner and (owner.spec, owner.metadata.annotations.get(SKIP_REMEDIATION)),
        rules.has_cloud_provider(machine),
        orphaning_owner(machine, owner, machine.owners, None),
    )


def _bootstrap_secret(view: View, machine: TemperMachine) -> Secret | None:
    ref = rules.bootstrap_secret(machine)
    return view.get(Secret, machine.namespace, ref.name) if ref else None


def machine_report(
    view: View, machine: TemperMachine, plain: MetalMachineStatus, moment: Moment
) -> TemperMachineStatus:
    record = view.record(MachineRecord, machine.namespace, machine.name)
    server = view.record(HostRecord, machine.namespace, record.spec.host if record else None)
    return temper_machine_status(
        machine,
        plain,
        record.spec if record else None,
        server.spec if server else None,
        view.get(Host, machine.namespace, server.spec.name) if server else None,
        moment,
        has_secret=_bootstrap_secret(view, machine) is not None,
    )


def cluster_report(view: View, resource: TemperCluster, moment: Moment) -> TemperClusterStatus:
    owner = view.first(CLUSTERS, resource.namespace, owner_name(resource, "Cluster"))
    return temper_cluster_status(resource, owner, view.all(Host, resource.namespace), moment)


def template_report(view: View, template: TemperMachineTemplate, moment: Moment) -> TemperMachineTemplateStatus:
    namespace = template.namespace
    machine_class = view.get(MachineClass, namespace, template.spec.template.spec.machine_class)
    return template_status(template, machine_class, view.candidates(namespace), moment)
