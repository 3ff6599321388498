import os
import re
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import settings

from tests.support.inprocess import InProcessWeir
from tests.support.provider import Provider
from tests.support.weir import Weir

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# No test may inherit a provider's key or address, or the developer's own Weir settings.
_INHERITED = re.compile(
    r"^(WEIR|OLLAMA|OPENAI|ANTHROPIC|AWS|GOOGLE|GEMINI|AZURE|OTEL|PROMETHEUS)_|_API_KEY$|_BASE_URL$"
)
for _name in list(os.environ):
    if _INHERITED.search(_name):
        del os.environ[_name]
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"


@pytest.fixture
def provider():
    with Provider() as scripted:
        yield scripted


@pytest.fixture
def make_weir(tmp_path):
    """Makes a `Weir` that has not been started, and stops it after the test."""
    folders = (tmp_path / f"weir{number}" for number in count())
    with ExitStack() as cleanup:

        def make(config=None, env=None):
            weir = Weir(next(folders), config, env)
            cleanup.push(weir)
            return weir

        yield make


@pytest.fixture
def serve(tmp_path):
    """Starts an `InProcessWeir`, and stops it after the test."""
    folders = (tmp_path / f"served{number}" for number in count())
    with ExitStack() as cleanup:
        yield lambda config=None, **settings: cleanup.enter_context(
            InProcessWeir(next(folders), config, **settings)
        )


@pytest.fixture(scope="module")
def scripted_weir(tmp_path_factory):
    """A gateway whose one route, `scripted`, plays what `.adapter().script(...)` is given."""
    with InProcessWeir(tmp_path_factory.mktemp("weir")) as weir:
        yield weir
