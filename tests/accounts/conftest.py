import pytest

from app.config.settings import Settings
from app.store.database import Database


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


@pytest.fixture
def database(settings):
    with Database(settings) as opened:
        yield opened
