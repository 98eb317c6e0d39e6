"""Why work does not go on: the reason codes, and the ways in which a step can stop."""

from enum import StrEnum
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator

from temper.api.base import Model

MAX_MESSAGE = 4000


class Reason(StrEnum):
    """Programs may depend on these. They may not depend on the wording of a message."""

    # Any object
    QUEUED = "Queued"
    REQUESTED = "Requested"
    IN_PROGRESS = "InProgress"
    PAUSED = "Paused"
    RECORD_MISSING = "RecordMissing"
    RECORD_UNREADABLE = "RecordUnreadable"
    SPEC_UNREADABLE = "SpecUnreadable"
    SECRET_MISSING = "SecretMissing"
    SECRET_INVALID = "SecretInvalid"
    NO_WORKER = "NoWorker"
    TEMPORAL_UNREACHABLE = "TemporalUnreachable"
    CLUSTER_UNREACHABLE = "ClusterUnreachable"
    GATEWAY_UNREACHABLE = "GatewayUnreachable"
    AGENT_UNAVAILABLE = "AgentUnavailable"
    ADDRESS_DENIED = "AddressDenied"
    ADDRESS_INVALID = "AddressInvalid"
    PLAIN_HTTP = "PlainHTTP"
    OTHER_FINALIZERS = "OtherFinalizers"
    INTERNAL_ERROR = "InternalError"
    # A Host
    BMC_UNREACHABLE = "BMCUnreachable"
    BMC_UNTRUSTED = "BMCUntrusted"
    BMC_ERROR = "BMCError"
    BMC_UNSUPPORTED = "BMCUnsupported"
    LOGIN_REFUSED = "LoginRefused"
    DUPLICATE_SERVER = "DuplicateServer"
    WRONG_SERVER = "WrongServer"
    SECOND_CALLER = "SecondCaller"
    POWERED_ON = "PoweredOn"
    UNKNOWN_DISK_CONTENT = "UnknownDiskContent"
    ROOT_DISK_UNCLEAR = "RootDiskUnclear"
    DUPLICATE_INSTALL = "DuplicateInstall"
    DATA_DISKS_KEPT = "DataDisksKept"
    BOOT_MAC_MISSING = "BootMACMissing"
    WRONG_BOOT_MODE = "WrongBootMode"
    WRONG_ARCHITECTURE = "WrongArchitecture"
    INSTALL_UNCONFIRMED = "InstallUnconfirmed"
    NOT_ERASED = "NotErased"
    UNFINISHED = "Unfinished"
    BURN_IN_FAILED = "BurnInFailed"
    AGENT_OUTDATED = "AgentOutdated"
    AWAITING_FINDINGS = "AwaitingFindings"
    PROTECTED = "Protected"
    ABANDONED = "Abandoned"
    MAINTENANCE = "Maintenance"
    MACHINE_MISSING = "MachineMissing"
    AWAITING_ADOPTER = "AwaitingAdopter"
    HOST_IN_USE = "HostInUse"
    RETIRING = "Retiring"
    PROFILE_UNFIT = "ProfileUnfit"
    FLASHING = "Flashing"
    AWAITING_POST = "AwaitingPOST"
    CHANGE_FAILED = "ChangeFailed"
    CHANGING_RAID = "ChangingRAID"
    RAID_NEEDS_CONSENT = "RAIDNeedsConsent"
    SHORT_OF_PROFILE = "ShortOfProfile"
    PROFILES_OVERLAP = "ProfilesOverlap"
    PROFILES_FORBIDDEN = "ProfilesForbidden"
    HARDWARE_UNKNOWN = "HardwareUnknown"
    # A class
    IMAGE_FETCHING = "ImageFetching"
    IMAGE_UNREACHABLE = "ImageUnreachable"
    IMAGE_UNSUPPORTED = "ImageUnsupported"
    IMAGE_CANNOT_BOOT = "ImageCannotBoot"
    IMAGE_MOVED_ON = "ImageMovedOn"
    CACHE_FULL = "CacheFull"
    CHECKSUM_MISMATCH = "ChecksumMismatch"
    CHECKSUM_UNKNOWN = "ChecksumUnknown"
    LOCAL_CLUSTER_FORBIDDEN = "LocalClusterForbidden"
    # A set or a rollout
    INPUT_MISSING = "InputMissing"
    INPUT_INVALID = "InputInvalid"
    MEMBER_INVALID = "MemberInvalid"
    AWAITING_MACHINES = "AwaitingMachines"
    AWAITING_READING = "AwaitingReading"
    AWAITING_APPROVAL = "AwaitingApproval"
    AWAITING_BUDGET = "AwaitingBudget"
    REMOVED = "Removed"
    HOOK_FAILED = "HookFailed"
    SERVICE_FAILED = "ServiceFailed"
    NOT_DEPLOYED = "NotDeployed"
    OUT_OF_DATE = "OutOfDate"
    VERIFYING_FIRMWARE = "VerifyingFirmware"
    ROLLING_OUT = "RollingOut"
    ROLLOUT_INVALID = "RolloutInvalid"
    ROLLOUT_PAUSED = "RolloutPaused"
    ROLLOUT_FAILED = "RolloutFailed"
    CLASS_CHANGED = "ClassChanged"
    CANCELLED = "Cancelled"
    # A play
    ANSIBLE_UNAVAILABLE = "AnsibleUnavailable"
    PLAY_ENDING = "PlayEnding"
    PLAY_INTERRUPTED = "PlayInterrupted"
    POD_UNSCHEDULABLE = "PodUnschedulable"
    POD_NOT_STARTING = "PodNotStarting"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    SSH_UNREACHABLE = "SSHUnreachable"
    # A Subnet
    SUBNET_INVALID = "SubnetInvalid"
    SUBNET_OVERLAPS = "SubnetOverlaps"
    SUBNET_IN_USE = "SubnetInUse"
    # A machine
    CLASS_MISSING = "ClassMissing"
    CLASS_INVALID = "ClassInvalid"
    CLASS_UNCHECKED = "ClassUnchecked"
    NO_HOST_FITS = "NoHostFits"
    HOST_NOT_READY = "HostNotReady"
    HOST_HELD = "HostHeld"
    HOST_LOST = "HostLost"
    NO_SUBNET = "NoSubnet"
    SUBNET_FULL = "SubnetFull"
    ADDRESS_TAKEN = "AddressTaken"
    ADDRESS_UNUSABLE = "AddressUnusable"
    NETWORK_INVALID = "NetworkInvalid"
    INTERFACE_MISSING = "InterfaceMissing"
    META_DATA_MISSING = "MetaDataMissing"
    SITE_BUSY = "SiteBusy"
    AWAITING_AGENT = "AwaitingAgent"
    AWAITING_DISK = "AwaitingDisk"
    AWAITING_FIRST_BOOT = "AwaitingFirstBoot"
    AWAITING_CLOUD_INIT = "AwaitingCloudInit"
    CLOUD_INIT_FAILED = "CloudInitFailed"
    AWAITING_NODE = "AwaitingNode"
    NODE_CONFLICT = "NodeConflict"
    JOIN_TIMEOUT = "JoinTimeout"
    TOO_MANY_BOOTS = "TooManyBoots"
    WRITE_FAILED = "WriteFailed"
    AWAITING_PODS = "AwaitingPods"
    DRAIN_BLOCKED = "DrainBlocked"
    VOLUME_STUCK = "VolumeStuck"
    AWAITING_SHUTDOWN = "AwaitingShutdown"
    NODE_NOT_READY = "NodeNotReady"
    NODE_GONE = "NodeGone"
    MIRROR_DEGRADED = "MirrorDegraded"
    MIRROR_REBUILDING = "MirrorRebuilding"
    MIRROR_UNREPORTED = "MirrorUnreported"
    NODE_UNHEALTHY = "NodeUnhealthy"
    POWERED_OFF = "PoweredOff"
    OUTAGE = "Outage"
    REPAIR_COOLDOWN = "RepairCooldown"
    REPAIRS_SPENT = "RepairsSpent"
    TEMPLATE_INVALID = "NodeTemplateInvalid"
    NAME_TAKEN = "NameTaken"
    # Cluster API's kinds
    AWAITING_OWNER = "AwaitingOwner"
    AWAITING_CLUSTER_LABEL = "AwaitingClusterLabel"
    AWAITING_INFRASTRUCTURE = "AwaitingInfrastructure"
    AWAITING_BOOTSTRAP_DATA = "AwaitingBootstrapData"
    AWAITING_ADDRESS = "AwaitingAddress"
    AWAITING_PREDECESSOR = "AwaitingPredecessor"
    ENDPOINT_MISSING = "EndpointMissing"
    # A workflow
    REFUSED = "Refused"
    SUPERSEDED = "Superseded"


# Waits that are part of any operation. Every other one is reported as a warning.
ROUTINE = frozenset(
    {
        Reason.QUEUED,
        Reason.IN_PROGRESS,
        Reason.RETIRING,
        Reason.FLASHING,
        Reason.AWAITING_POST,
        Reason.CHANGING_RAID,
        Reason.VERIFYING_FIRMWARE,
        Reason.IMAGE_FETCHING,
        Reason.CLASS_UNCHECKED,
        Reason.SITE_BUSY,
        Reason.AWAITING_AGENT,
        Reason.AWAITING_DISK,
        Reason.AWAITING_FIRST_BOOT,
        Reason.AWAITING_CLOUD_INIT,
        Reason.AWAITING_NODE,
        Reason.MIRROR_REBUILDING,
        Reason.AWAITING_PODS,
        Reason.AWAITING_SHUTDOWN,
        Reason.AWAITING_MACHINES,
        Reason.AWAITING_READING,
        Reason.AWAITING_BUDGET,
        Reason.AWAITING_OWNER,
        Reason.AWAITING_CLUSTER_LABEL,
        Reason.AWAITING_INFRASTRUCTURE,
        Reason.AWAITING_BOOTSTRAP_DATA,
        Reason.AWAITING_ADDRESS,
        Reason.AWAITING_PREDECESSOR,
        Reason.ROLLING_OUT,
        Reason.ROLLOUT_PAUSED,
    }
)

PLANNED = frozenset({Reason.PAUSED, Reason.ROLLOUT_PAUSED, Reason.MAINTENANCE, Reason.REMOVED})
"""The object stands still because a person has asked for just that."""


def one_line(text: str) -> str:
    """Messages quote servers and BMCs, whose text must not steer a terminal or swell an object."""
    printable = "".join(char if char.isprintable() else " " for char in text[: MAX_MESSAGE + 1])
    line = " ".join(printable.split())
    return line if len(text) <= MAX_MESSAGE else line[: MAX_MESSAGE - 1] + "…"


class Problem(Model):
    reason: str
    message: Annotated[str, AfterValidator(one_line)]
    remedy: Annotated[str, AfterValidator(one_line)] = ""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def unreadable_spec(fault: str) -> Problem:
    remedy = (
        "Correct that field; or, if a newer release of Temper knows the value, run that release. "
        "The object can also be deleted, and a set then keeps its machines."
    )
    return Problem(reason=Reason.SPEC_UNREADABLE, message=f"Cannot read {fault}.", remedy=remedy)


class Stop(StrEnum):
    WAIT = "Wait"
    POLL = "Poll"
    EXPECT = "Expect"
    HOLD = "Hold"
    FAIL = "Fail"
    SUPERSEDE = "Supersede"


class Blocked(Exception):
    """A step cannot finish now. The subclass says what its workflow should do about that."""

    stop: ClassVar[Stop]

    def __init__(self, reason: str, message: str, remedy: str = "") -> None:
        self.problem = Problem(reason=reason, message=message, remedy=remedy)
        super().__init__(str(self.problem))

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(problem.reason, problem.message, problem.remedy)


class Waiting(Blocked):
    """For a change in Kubernetes, which the watcher will signal."""

    stop = Stop.WAIT


class Polling(Blocked):
    """For a change that nobody will signal."""

    stop = Stop.POLL


class Transient(Polling):
    """An error that may pass. It is retried, and becomes a reported wait when it lasts."""


class Expecting(Blocked):
    """For the server to do its part. Only this kind of wait runs down a deadline."""

    stop = Stop.EXPECT


class Held(Blocked):
    """A person must decide."""

    stop = Stop.HOLD


class HeldForRootDisk(Held):
    """Whether what the root disk holds may go."""

    def __init__(self, message: str, remedy: str, named: dict[str, str]) -> None:
        super().__init__(Reason.UNKNOWN_DISK_CONTENT, message, remedy)
        self.named = named


class Failed(Blocked):
    """Trying again would not help."""

    stop = Stop.FAIL


class Superseded(Blocked):
    """This work is no longer wanted, or another attempt has overtaken it."""

    stop = Stop.SUPERSEDE

    def __init__(self, message: str) -> None:
        super().__init__(Reason.SUPERSEDED, message)


class UserError(Exception):
    """Ends a command with one line that names the cause and the cure."""
