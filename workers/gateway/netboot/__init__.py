"""Network boot: a DHCP proxy, and the loaders and the agent by TFTP and HTTP. docs/network-boot.md shows the steps."""
