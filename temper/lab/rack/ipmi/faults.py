"""Quirks of real BMCs over IPMI, as faults. docs/ipmi.md describes each."""

IPMI_FAULTS = (
    "ipmi-no-suite-17",
    "ipmi-ignores-suite-17",
    "ipmi-only-suite-0",
    "ipmi-only-1.5",
    "ipmi-bmc-key",
    "ipmi-operator-account",
    "ipmi-user-account",
    "ipmi-boot-needs-admin",
    "ipmi-loses-packets",
    "ipmi-no-guid",
    "ipmi-no-serial",
    "ipmi-guid-reversed",
    "ipmi-guid-rfc-4122",
    "ipmi-short-fru-reads",
    "ipmi-fru-fails",
    "ipmi-flags-lapse",
    "ipmi-ignores-flags",
    "ipmi-supermicro",
    "ipmi-shutdown-is-button",
    "no-uuid",
)
