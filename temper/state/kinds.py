"""Which Record belongs to which kind."""

from temper.state.class_record import ClassRecord
from temper.state.erase_certificate import CertificateRecord
from temper.state.fleet_record import BudgetRecord, RolloutRecord, SetRecord
from temper.state.record import HostRecord, MachineRecord, Record, ServerRecord
from temper.state.service_record import ServiceRecord
from temper.state.site_record import SiteRecord
from temper.state.store_record import StoreRecord
from temper.state.subnet_record import SubnetRecord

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
