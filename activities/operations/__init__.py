"""What all operations share: how one is asked for, begins and ends."""
