"""What `temper doctor` asks of the workers, and their answers."""

from temper.api.base import Model
from temper.api.fields import Site
from temper.api.problems import Problem
from temper.state.work import Outcome, Ref

DOCTOR = "Doctor"


class Examination(Model):
    sites: list[Site]
    host: Ref | None = None
    host_site: Site | None = None


class SiteSight(Model):
    """What one of a site's workers sees. A clock is given in seconds ahead of the API server's."""

    clock: float
    gateway_url: str
    gateway_clock: float | None = None
    gateway_problem: Problem | None = None


class SiteFindings(Model):
    site: str
    redfish: Outcome[SiteSight]
    ansible: Outcome[None]


class BmcSight(Model):
    server: str
    power: str
    doubts: list[str]


class Findings(Model):
    sites: list[SiteFindings]
    bmc: Outcome[BmcSight] | None = None
