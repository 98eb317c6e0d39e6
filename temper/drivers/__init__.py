"""One package for each seam: talking to a BMC, booting the agent, first-boot data, and running Ansible."""
