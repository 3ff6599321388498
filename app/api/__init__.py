"""HTTP. Each inbound dialect parses a request and encodes chunks; the rest is shared."""
