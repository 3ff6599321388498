"""The conformance checks that every adapter must pass. They need no test framework."""

from adapters.testing.checks import check_adapter

__all__ = ["check_adapter"]
