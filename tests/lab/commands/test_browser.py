"""The Temporal UI as an operator meets it, and the queries that the manual gives for it."""

import os
from urllib.parse import quote

from selenium.webdriver.common.by import By

from tests.lab.browser import browser, needs_chromium
from tests.lab.commands.queries import found_by, manuals_queries
from tests.support import PATIENCE, eventually


def open_details(ui, world, workflow, reason):
    """Opens a workflow's details, and returns the frame that shows them with this reason."""
    run = eventually(lambda: dict(world.workflows(running=True))[workflow])
    page = f"{world.lab.ui_url}/namespaces/default/workflows/{quote(workflow, safe='')}/{run}/user-metadata"

    def load():
        # The page asks a worker only once, so an answer that is late or too early takes a reload.
        ui.driver.get(page)
        return ui.find(f"iframe[src*=Step][src*={reason}]", patience=PATIENCE / 4)

    return eventually(load)


@needs_chromium
def test_an_operator_starts_a_reprovision_and_reads_why_its_install_is_stuck(world, tmp_path):
    host, machine = world.running_machine()
    world.lab.fault(host, "no-boot")
    workflow = f"again/{world.namespace}/{machine}"
    with browser(tmp_path) as ui:
        ui.driver.get(f"{world.lab.ui_url}/namespaces/default/workflows/start-workflow")
        # First, since the editor reformats its text once it loses the focus, and that moves the button.
        ui.paste(".cm-content", f'{{"namespace": "{world.namespace}", "name": "{machine}"}}')
        form = {"workflowId": workflow, "taskQueue": "temper", "workflowType": "Reprovision"}
        for field, value in form.items():
            ui.find(f"input#{field}").send_keys(value)
        ui.driver.find_element(By.CSS_SELECTOR, "[data-testid=start-workflow-button]").click()
        ui.until_it_reads("Workflow started successfully")

        world.until("MetalMachine", machine, reason="AwaitingAgent")
        details = open_details(ui, world, workflow, "AwaitingAgent")
        ui.driver.switch_to.frame(details)
        ui.until_it_reads("Awaiting the agent", "AwaitingAgent", "has not reported yet", "look at its console")
        assert "AwaitingAgent" in ui.find("pre").text, "outside a code block, Markdown in a message would be rendered"
        ui.driver.switch_to.default_content()
        if screenshot := os.environ.get("SCREENSHOT"):
            ui.driver.save_screenshot(screenshot)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_done(machine, "Reprovision")
    assert world.account(host) == ("On", 4, 2, 0)


def test_the_manuals_queries_find_what_is_stuck(world):
    """test_diagnosis.py runs the third query, on a server that has a history."""
    world.running_machine()
    homeless = world.add_machine("homeless")
    for_a_person, waiting, _ = manuals_queries()
    provision = f"metalmachine/{world.namespace}/{homeless}/provision"
    reminder = f"needs-person/temper-watcher/metalmachine/{world.namespace}/{homeless}/NoHostFits"
    eventually(lambda: found_by(world, for_a_person) == {reminder}, every=1)
    eventually(lambda: found_by(world, waiting) == {provision, reminder}, every=1)

    # A Held Host has no work under way, and is found all the same, until a person has decided.
    world.delete("MetalMachine", homeless)
    world.lab.power(held := world.new_server(), "on")
    world.apply(world.manifest("Host", held))
    world.until("Host", held, state="Held", reason="PoweredOn")
    reminder = f"needs-person/temper-watcher/host/{world.namespace}/{held}/PoweredOn"
    eventually(lambda: found_by(world, for_a_person) == {reminder}, every=1)

    async def details(client):
        return await (await client.get_workflow_handle(reminder).describe()).static_details()

    assert f"temper host take-over {held}" in " ".join(world.temporal(details).split())
    world.decide("take-over", held)
    eventually(lambda: found_by(world, for_a_person) == set(), every=1)
