"""The alert rules and the dashboard, by Prometheus's own promtool."""

from pathlib import Path

import yaml

from tests.monitoring import shipped
from tests.monitoring.promtool import promtool


def test_the_rules_are_valid():
    assert f"SUCCESS: {len(shipped.rules())} rules found" in promtool("check", "rules", shipped.RULES)


def test_alerts_fire_when_they_should():
    assert "SUCCESS" in promtool("test", "rules", Path(__file__).with_name("alerts.yaml"))


def test_the_dashboard_s_queries_are_valid(tmp_path):
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(shipped.dashboard_queries())]
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"SUCCESS: {len(rules)} rules found" in promtool("check", "rules", tmp_path / "panels.yaml")
