"""What a person can ask for or look up. The CLI only parses and prints around it."""
