"""`temper import`: from files to Temper's objects, and to findings about all that is not in them."""

from collections import Counter
from dataclasses import dataclass

from temper.api.base import GROUP, Resource
from temper.api.host import Host
from temper.importers import dataplane, files, gardener, metal3, rack_list, tinkerbell
from temper.importers.findings import Findings, Level
from temper.importers.job import Job, Options
from temper.importers.manifests import Manifest, Manifests
from temper.importers.output import Output
from temper.importers.servers import boots_from_network

_READ_ON_DEMAND = ("Secret", "ConfigMap", "HardwareData", "Metal3DataTemplate")


@dataclass(frozen=True)
class Result:
    output: Output
    findings: Findings

    def refusal(self, *, strict: bool) -> str | None:
        """Why nothing may be printed. Part of a faulty list would be too easy to take for all of it."""
        if errors := self.findings.count(Level.ERROR):
            return f"Nothing is printed, because of {counted(errors, 'error')}."
        if not any(self.output):
            return "There is nothing to import."
        if strict and (self.findings.count(Level.DROPPED) or self.findings.count(Level.SKIPPED)):
            return "Nothing is printed, because something would be left out."
        return None

    def summary(self) -> list[str]:
        kinds = Counter(made.KIND.name for made in self.output)
        lines = [f"Made {', '.join(counted(count, kind) for kind, count in kinds.items())}."]
        dropped, skipped = self.findings.count(Level.DROPPED), self.findings.count(Level.SKIPPED)
        lines[0] += f" Dropped {counted(dropped, 'field')}." if dropped else ""
        lines[0] += f" Skipped {counted(skipped, 'object')}." if skipped else ""
        resources = [made for made in self.output if isinstance(made, Resource)]
        if protected := sum(resource.protected and resource.KIND.name == "Host" for resource in resources):
            lines.append(f"Protected: {counted(protected, 'Host')}. `temper host adopt HOST` keeps what runs on one.")
        if paused := Counter(resource.KIND.name for resource in resources if resource.paused):
            listed = ", ".join(counted(count, kind) for kind, count in paused.items())
            lines.append(f"Paused: {listed}. Removing the annotation {GROUP}/paused lets one act on servers.")
        if booting := sum(isinstance(made, Host) and boots_from_network(made.spec) for made in resources):
            lines.append(
                f"Booted from the network: {counted(booting, 'Host')}. Temper can use one only once its"
                " site's gateway has --network-boot (in the chart, sites.NAME.networkBoot), which is off by default."
            )
        return lines


def run(paths: list[str], options: Options) -> Result:
    findings = Findings()
    job = Job(options, Manifests(options.namespace))
    rows = []
    for path in dict.fromkeys(paths):
        for entry in files.read(path, findings, options.titles):
            if entry.origin.unit == "row":
                rows.append(entry)
            else:
                job.manifests.add(entry)
    for row in rows:
        rack_list.convert(job, row)
        row.report_rest()
    for system in (metal3, tinkerbell, dataplane, gardener):
        system.convert_all(job)
    job.subnets.finish(job.output)
    for manifest in job.manifests:
        if manifest.used:
            manifest.report_rest()
        else:
            manifest.root.skip(_why_unused(manifest))
    return Result(job.output, findings)


def _why_unused(manifest: Manifest) -> str:
    kind, _, group = manifest.type.partition(".")
    if group == GROUP:
        return "It is Temper's already. Apply it as it is."
    if kind in _READ_ON_DEMAND:
        return "Nothing that is imported refers to it."
    return f"Temper has no counterpart of {manifest.type}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
