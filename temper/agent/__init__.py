"""What runs on the server. Standard library and stock programs only, and no globals."""
