"""Activities that talk to a BMC. They run on the queue of its site."""
