"""What Temper remembers: the Records in Kubernetes, and what workflows hand each other in Temporal."""
