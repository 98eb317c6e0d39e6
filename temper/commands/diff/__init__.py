"""`temper diff`: what applying some manifests would do to servers."""
