"""The service. It imports `adapters`, never the reverse."""
