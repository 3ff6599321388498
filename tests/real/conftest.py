import pytest

from tests.real.ollama_server import running_ollama


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server
