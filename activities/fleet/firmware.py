"""Has a rollout's firmware verified at each of its sites, before anyone is asked to approve it."""

from activities.fleet.rollouts import load_run
from activities.images.firmware import verified_digest
from activities.runtime.definition import Scope, defn
from temper.rules.fleet import hardware
from temper.state.fleet_record import RolloutRecord
from temper.state.work import Ref, RolloutTask


@defn
async def sites_to_verify(scope: Scope, ref: Ref) -> list[str]:
    record = await scope.records.get(RolloutRecord, ref.namespace, ref.name)
    return list(hardware.unverified(record.spec)) if record else []


@defn
async def verify_firmware(scope: Scope, ref: Ref) -> None:
    if (record := await scope.records.get(RolloutRecord, ref.namespace, ref.name)) is None:
        return
    site, digests = scope.settings.site, {}
    for file in hardware.unverified(record.spec).get(site, []):
        digests[hardware.file_key(site, file)] = await verified_digest(scope, ref.namespace, file)
    run = await load_run(scope, RolloutTask(namespace=ref.namespace, name=ref.name, id=record.spec.id))
    await run.update(lambda facts: setattr(facts, "verified", digests | facts.verified))
