"""Settings from the environment, and routes from weir.yaml."""
