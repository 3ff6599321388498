import anthropic
import openai
import pytest


@pytest.fixture
def weir(scripted_weir):
    scripted_weir.adapter().script()
    return scripted_weir


@pytest.fixture(scope="module")
def client(scripted_weir):
    address = f"{scripted_weir.url}/v1"
    with openai.OpenAI(base_url=address, api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def claude(scripted_weir):
    with anthropic.Anthropic(base_url=scripted_weir.url, api_key="unused", max_retries=0) as client:
        yield client
