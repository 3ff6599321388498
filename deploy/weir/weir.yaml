# The configuration of the Compose stack; see docs/configuration.md. Edits apply without a restart.

# If you raise this, raise `stop_grace_period` in compose.yaml by as much.
drain_ms: 60000
