"""One module for each way to reach a BMC, boot a server or configure a system."""
