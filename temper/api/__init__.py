"""Resources, Records, workflow inputs and reason codes: every shape that is stored or sent."""
