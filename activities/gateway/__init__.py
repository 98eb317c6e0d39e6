"""Activities that talk to a gateway. They run on the queue of its site."""
