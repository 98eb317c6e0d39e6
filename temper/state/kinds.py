"""Which Record belongs to which kind."""

from temper.state.erase_certificate import CertificateRecord
from temper.state.fleet_record import BudgetRecord, RolloutRecord, SetRecord
from temper.state.record import (
    ClassRecord,
    HostRecord,
    MachineRecord,
    Record,
    ServerRecord,
    SiteRecord,
    StoreRecord,
    SubnetRecord,
)
from temper.state.service_record import ServiceRecord

RECORD_OF: dict[str, type[Record]] = {
    "Host": HostRecord,
    "MetalMachine": MachineRecord,
    "TemperMachine": MachineRecord,
    "MachineClass": ClassRecord,
    "Subnet": SubnetRecord,
    "NodeSet": SetRecord,
    "NodeService": ServiceRecord,
    "NodeRollout": RolloutRecord,
    "Server": ServerRecord,
    "Site": SiteRecord,
    "Store": StoreRecord,
    "Budget": BudgetRecord,
    "Certificate": CertificateRecord,
}
