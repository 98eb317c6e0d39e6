"""The little that a drain reads of pods, their volumes and their budgets."""

from pydantic import Field

from temper.api.base import Json, Kind, Model, Object
from temper.api.fields import Selector

CORDON_TAINT = "node.kubernetes.io/unschedulable"


class Toleration(Model):
    key: str = ""
    effect: str = ""


class PodSpec(Model):
    volumes: list[Json] = Field(default_factory=list)
    tolerations: list[Toleration] = Field(default_factory=list)


class PodStatus(Model):
    phase: str = ""
    conditions: list[Json] = Field(default_factory=list)


class Pod(Object):
    KIND = Kind("Pod", "pods", "v1")

    spec: PodSpec = Field(default_factory=PodSpec)
    status: PodStatus = Field(default_factory=PodStatus)

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ready(self) -> bool:
        ready = any(
            (condition["type"], condition["status"]) == ("Ready", "True") for condition in self.status.conditions
        )
        return ready and not self.deleting

    @property
    def controller(self) -> Json | None:
        return next((owner for owner in self.metadata.owner_references or [] if owner.get("controller")), None)

    @property
    def claims(self) -> list[str]:
        """The names of its PersistentVolumeClaims."""
        return [
            volume["persistentVolumeClaim"]["claimName"]
            if "persistentVolumeClaim" in volume
            else f"{self.name}-{volume['name']}"
            for volume in self.spec.volumes
            if volume.keys() & {"persistentVolumeClaim", "ephemeral"}
        ]

    @property
    def tolerates_cordon(self) -> bool:
        return any(
            toleration.key in ("", CORDON_TAINT) and toleration.effect in ("", "NoSchedule")
            for toleration in self.spec.tolerations
        )


class ClaimSpec(Model):
    volume_name: str = ""


class VolumeClaim(Object):
    KIND = Kind("PersistentVolumeClaim", "persistentvolumeclaims", "v1")

    spec: ClaimSpec


class AttachmentSource(Model):
    persistent_volume_name: str = ""


class AttachmentSpec(Model):
    node_name: str
    source: AttachmentSource


class VolumeAttachment(Object):
    KIND = Kind("VolumeAttachment", "volumeattachments", "storage.k8s.io/v1")

    spec: AttachmentSpec


class BudgetSpec(Model):
    selector: Selector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Model):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class Budget(Object):
    KIND = Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy/v1")

    spec: BudgetSpec = Field(default_factory=BudgetSpec)
    status: BudgetStatus = Field(default_factory=BudgetStatus)

    def covers(self, pod: Pod) -> bool:
        selector = self.spec.selector
        return self.namespace == pod.namespace and selector is not None and selector.matches(pod.metadata.labels)
