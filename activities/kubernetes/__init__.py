"""Activities that need only the Kubernetes API. They run on the main queue."""
