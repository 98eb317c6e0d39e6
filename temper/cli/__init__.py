"""The `temper` command. It parses and prints, nothing more, and imports only what a command needs."""
