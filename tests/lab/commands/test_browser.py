"""The Temporal UI as an operator meets it, and the queries that the manual gives for it."""

import os
from urllib.parse import quote

from selenium.webdriver.common.by import By

from tests import manual
from tests.lab.browser import browser, needs_chromium
from tests.support import eventually

PAGE = "docs/temporal-ui.md"


def open_details(ui, world, workflow):
    """Opens a workflow's details, and returns the frame that shows them."""
    run = eventually(lambda: dict(world.workflows(running=True))[workflow])
    ui.driver.get(f"{world.lab.ui_url}/namespaces/default/workflows/{quote(workflow, safe='')}/{run}/user-metadata")
    return ui.find("iframe[src*=Step]")


@needs_chromium
def test_an_operator_reads_why_an_install_is_stuck_and_starts_a_reprovision(world, tmp_path):
    host, machine = world.machine_awaiting_agent()
    with browser(tmp_path) as ui:
        details = open_details(ui, world, f"metalmachine/{world.namespace}/{machine}/provision")
        ui.driver.switch_to.frame(details)
        ui.until_it_reads("Awaiting the agent", "AwaitingAgent", "has not reported yet", "look at its console")
        assert "AwaitingAgent" in ui.find("pre").text, "outside a code block, Markdown in a message would be rendered"
        ui.driver.switch_to.default_content()
        if screenshot := os.environ.get("SCREENSHOT"):
            ui.driver.save_screenshot(screenshot)

        ui.driver.get(f"{world.lab.ui_url}/namespaces/default/workflows/start-workflow")
        world.lab.fault(host, "no-boot", clear=True)
        # First, since the editor reformats its text once it loses the focus, and that moves the button.
        ui.paste(".cm-content", f'{{"namespace": "{world.namespace}", "name": "{machine}"}}')
        form = {"workflowId": f"again-{machine}", "taskQueue": "temper", "workflowType": "Reprovision"}
        for field, value in form.items():
            ui.find(f"input#{field}").send_keys(value)
        world.until_running(machine)
        ui.driver.find_element(By.CSS_SELECTOR, "[data-testid=start-workflow-button]").click()
        ui.until_it_reads("Workflow started successfully")
    world.until_done(machine, "Reprovision")
    assert world.account(host) == ("On", 4, 2, 0)


def test_the_manuals_queries_find_what_is_stuck_and_all_that_happened_to_a_server(world):
    host, machine = world.running_machine(real=True)
    world.command("reboot", machine)
    world.until_done(machine, "Reboot")
    homeless = world.add_machine("homeless")
    for_a_person, waiting, of_server = (
        token.content for token in manual.tokens(PAGE) if token.type == "fence" and token.info == "sql"
    )

    def found(query):
        async def listed(client):
            return {run.id async for run in client.list_workflows(query) if f"/{world.namespace}/" in run.id}

        return world.temporal(listed)

    def check():
        reminder = f"needs-person/temper-watcher/metalmachine/{world.namespace}/{homeless}/NoHostFits"
        assert found(for_a_person) == {reminder}
        assert found(waiting) == {f"metalmachine/{world.namespace}/{homeless}/provision", reminder}
        own = f"metalmachine/{world.namespace}/{machine}"
        expected = {f"host/{world.namespace}/{host}", f"{own}/provision", f"{own}/reboot"}
        assert found(of_server.replace("default", world.namespace).replace("r1-u07", host)) >= expected
        return True

    eventually(check, every=0.5)

    # A Held Host has no work under way, and is found all the same, until a person has decided.
    world.delete("MetalMachine", homeless)
    world.lab.power(held := world.new_server(), "on")
    world.apply(world.manifest("Host", held))
    reason = world.until("Host", held, state="Held")["status"]["waiting"]["reason"]
    reminder = f"needs-person/temper-watcher/host/{world.namespace}/{held}/{reason}"
    eventually(lambda: found(for_a_person) == {reminder}, every=0.5)

    async def details(client):
        return await (await client.get_workflow_handle(reminder).describe()).static_details()

    assert f"temper host take-over {held}" in " ".join(world.temporal(details).split())
    world.decide("take-over", held)
    eventually(lambda: found(for_a_person) == set(), every=0.5)
