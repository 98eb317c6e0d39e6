"""Each server's BMC in a lab with `--bmc ipmi`. It shares no code with Temper's client or with pyghmi."""
