"""temper-watcher: follows Kubernetes, wakes the workflows, and keeps status."""
