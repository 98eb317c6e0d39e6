"""What the three processes share: settings, logging, and how to start and stop."""
