"""The three processes: temper-worker, temper-watcher and temper-gateway."""
