"""The OpenStack dataplane operator's NetConfig, Service and Deployment, as Subnets, NodeServices and NodeRollouts."""

import re

from temper.api.node_rollout import NodeRollout, NodeRolloutSpec
from temper.api.node_service import FileSource, NodeService, NodeServiceSpec
from temper.api.node_set import NodeSet
from temper.api.subnet import Range, Route
from temper.importers import dataplane_sets, dataplane_variables, values
from temper.importers.dataplane_generated import SERVICE
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.output import flagged
from temper.importers.source import Field

_GROUP = "dataplane.openstack.org"


def convert_all(job: Job) -> None:
    networks: dict[str, dict[str, str]] = {}
    for config in job.manifests.use_all("NetConfig.network.openstack.org"):
        for network in config.spec["networks"].items():
            networks.setdefault(config.namespace, {}).update(_network(job, config, network))
        config.root.note("Its Subnets exclude only the addresses of the sets among the input. Add any others in use.")
    for service in job.manifests.use_all(SERVICE):
        _service(job, service)
    for node_set in job.manifests.use_all(f"OpenStackDataPlaneNodeSet.{_GROUP}"):
        dataplane_sets.convert(job, node_set, networks.get(node_set.namespace, {}))
    for deployment in job.manifests.use_all(f"OpenStackDataPlaneDeployment.{_GROUP}"):
        _deployment(job, deployment)


def _network(job: Job, source: Manifest, network: Field) -> dict[str, str]:
    """Maps the network's name in the NetConfig to Temper's, which is the prefix of its Ansible variables."""
    own_name = network["name"].need(values.network_name)
    name = network["serviceNetwork"].take(values.network_name) or own_name
    if not own_name or not name:
        return {}
    if len(network["subnets"].items()) > 1:
        network["subnets"].note("Temper chooses among them by Host. Give each Subnet a hostSelector.")
    for subnet in network["subnets"].items():
        cidr, label = subnet["cidr"].need(values.cidr), subnet["name"].need(str)
        if cidr is None:
            continue
        draft = job.subnets.draft(subnet, source.namespace, name, cidr, f"{own_name}-{label}")
        for allocation in subnet["allocationRanges"].items():
            if span := allocation.build(
                Range, start=allocation["start"].need(values.ip), end=allocation["end"].need(values.ip)
            ):
                draft.ranges.append(span)
        for address in subnet["excludeAddresses"].take_all(values.ip):
            job.subnets.in_use(source.namespace, address)
        domain = subnet["dnsDomain"] or network["dnsDomain"]
        draft.agree(domain, "domain", domain.take(values.name))
        draft.agree(subnet["gateway"], "gateway", subnet["gateway"].take(values.ip))
        draft.agree(subnet["vlan"], "vlan", subnet["vlan"].take(values.vlan))
        draft.agree(network["mtu"], "mtu", network["mtu"].take(values.mtu))
        draft.agree(
            subnet["routes"], "routes", [found for entry in subnet["routes"].items() if (found := _route(entry))]
        )
    return {own_name: name}


def _route(route: Field) -> Route | None:
    to = route["destination"].need(values.cidr)
    return route.build(Route, to=to and str(to), via=route["nexthop"].need(values.ip))


def _service(job: Job, source: Manifest) -> None:
    spec = source.spec
    bodies = {
        "playbook": spec["playbook"],
        "playbook_contents": spec["playbookContents"] or spec["play"],
        "role": spec["role"],
    }
    key = next((key for key, body in bodies.items() if body), None)  # in the operator's order of preference
    if key is None:
        spec.skip("It has no playbook, playbookContents or role.")
        return
    if key != "playbook_contents":
        bodies[key].note("It must be installed where Temper runs Ansible.")
    spec["edpmServiceType"].accept(source.name)
    made = spec.build(
        NodeServiceSpec,
        files=_files(job, source),
        all_node_sets=spec["deployOnAllNodeSets"].take(values.yes),
        **{key: bodies[key].take(str)},
    )
    job.output.add(source.root, NodeService, source.metadata(), made)


def _files(job: Job, source: Manifest) -> list[FileSource]:
    spec, found = source.spec, []
    for entry in spec["dataSources"].items():
        if reference := dataplane_variables.reference(job, source, entry):
            key, ref = reference
            found.append(entry.build(FileSource, optional=ref.optional, **{key: {"name": ref.name}}))
    for older, key, copy in (("configMaps", "configMapRef", job.config_map), ("secrets", "secretRef", job.secret)):
        found += [
            entry.build(FileSource, **{key: {"name": name}})
            for entry in spec[older].items()
            if (name := copy(source, entry))
        ]
    if found:
        spec.note("The playbook finds its files in {{ temper_files }}/NAME, not in /var/lib/openstack/configs.")
    return [file for file in found if file]


def _deployment(job: Job, source: Manifest) -> None:
    spec = source.spec
    if source.status["deployed"].take(values.yes):
        source.status["deployed"].skip("It has finished, and as a NodeRollout it would run again.")
        return
    limit = _words(spec["ansibleLimit"], "[,:]")
    if spec["ansibleLimit"] and not (limit and all(re.fullmatch(r"[-a-z0-9.*?]+", word) for word in limit)):
        spec["ansibleLimit"].skip("A rollout's limit takes only names with * and ?. Without it, it would run on all.")
        return
    node_sets = spec["nodeSets"].take_all(values.name)
    machines = [_machines_named(job, source, word, node_sets) for word in limit]
    if not all(machines):
        spec["ansibleLimit"].skip("It names a set whose members are not among the input. Import that set too.")
        return
    variables, secret = dataplane_variables.open_variables(spec["ansibleExtraVars"])
    for name in (name for name, value in variables.items() if "{{" in str(value)):
        spec["ansibleExtraVars"][name].note("It reaches Ansible as text. A template belongs under the set's vars.")
    for variable in secret.values():
        variable.drop("It seems to hold a password. Put that in a Secret, under the set's varsFrom.")
    made = spec.build(
        NodeRolloutSpec,
        node_sets=node_sets,
        services=spec["servicesOverride"].take_all(values.name),
        limit=[name for names in machines for name in names],
        tags=_words(spec["ansibleTags"], ","),
        skip_tags=_words(spec["ansibleSkipTags"], ","),
        extra_vars=variables,
    )
    # Paused, because its playbooks may reboot servers whatever its `disruption` says.
    job.output.add(source.root, NodeRollout, flagged(source.metadata(), pause=True), made)


def _machines_named(job: Job, source: Manifest, word: str, node_sets: list[str]) -> list[str]:
    """Ansible's limit may name a group, but a rollout's names only machines, so a set stands for its members."""
    if word in node_sets:
        node_set = job.output.get(NodeSet, source.namespace, word)
        return list(node_set.spec.members) if node_set else []
    return ["*" if word == "all" else word]


def _words(text: Field, separator: str) -> list[str]:
    return [word.strip() for word in re.split(separator, text.take(str) or "") if word.strip()]
