"""Fixtures that a module imports in place of those in conftest.py."""

import pytest

from tests.support.provider import Provider


@pytest.fixture(scope="module", name="provider")
def module_provider():
    """For a module whose gateway outlives a test."""
    with Provider() as scripted:
        yield scripted
