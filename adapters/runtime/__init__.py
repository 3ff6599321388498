"""Routes calls to the adapters that are registered for them."""
