import openai
import pytest

from tests.support.fixtures import module_provider  # noqa: F401
from tests.support.inprocess import InProcessWeir
from tests.support.provider import Reply
from tests.support.weir import route

VECTORS = [[0.5, -1.0], [0.25, 2.0]]


def vectors(count=1, tokens=7):
    data = [{"index": index, "embedding": VECTORS[index]} for index in reversed(range(count))]
    usage = {"usage": {"prompt_tokens": tokens}} if tokens else {}
    return Reply.json({"data": data, **usage})


@pytest.fixture(scope="module")
def weir(tmp_path_factory, provider):
    priced = {"id": "small", "price": {"input": 1000, "output": 0}}
    routes = {
        "east": route(provider, models=[priced]),
        "west": route(provider),
        "claude": route(provider, "anthropic"),
        "google": route(provider, "gemini", models=[{"id": "m", "price": {"request": 0.5}}]),
    }
    aliases = {"mixed": ["east/one", "west/another", "west/one"]}
    config = {"providers": routes, "aliases": aliases}
    with InProcessWeir(tmp_path_factory.mktemp("weir"), config) as running:
        yield running


def embed(weir, model="east/m", **fields):
    return weir.http.post("/v1/embeddings", json={"model": model, "input": "Hello", **fields})


@pytest.mark.parametrize("encoding", [openai.omit, "float"])
def test_the_sdk_gets_the_vectors_in_the_order_of_its_inputs(weir, provider, encoding):
    provider.script(vectors(2))
    with openai.OpenAI(base_url=f"{weir.url}/v1", api_key="unused") as client:
        answer = client.embeddings.create(
            model="east/m", input=["a", "b"], dimensions=2, encoding_format=encoding
        )
    assert [item.embedding for item in answer.data] == VECTORS
    assert (answer.model, provider.requests[-1].json["dimensions"]) == ("east/m", 2)


@pytest.mark.parametrize("given", [[1, 2, 3], [[1, 2, 3]]])
def test_an_array_of_tokens_is_one_input(weir, provider, given):
    provider.script(vectors())
    assert len(embed(weir, input=given).json()["data"]) == 1
    assert provider.requests[-1].json["input"] == [[1, 2, 3]]


def test_a_call_is_retried_metered_and_priced(weir, provider):
    provider.script(Reply.error(500), vectors())
    response = embed(weir, "east/small")
    assert response.headers["x-weir-attempts"] == "2"
    assert response.json()["usage"] == {"prompt_tokens": 7, "total_tokens": 7, "cost": 0.007}
    assert weir.metric("weir_tokens_total", model="small", kind="input") == 7
    assert weir.metric("weir_requests_total", model="small", api="embeddings", outcome="ok") == 1


def test_each_batch_pays_the_price_of_a_request(weir, provider):
    batches = [{"embeddings": [{"values": [0.5]}] * size} for size in (100, 100, 1)]
    provider.script(*map(Reply.json, batches))
    embed(weir, "google/m", input=["Hello"] * 201)
    assert weir.metric("weir_cost_usd_total", provider="google") == 1.5


def test_missing_usage_is_estimated(weir, provider):
    provider.script(vectors(tokens=None))
    response = embed(weir, input="x" * 40)
    assert response.json()["usage"]["prompt_tokens"] == 10
    assert response.headers["x-weir-estimated"] == "true"


def test_an_alias_fails_over_only_to_the_same_model(weir, provider):
    provider.script(Reply.error(500), vectors())
    assert embed(weir, "mixed").json()["model"] == "west/one"


def test_too_few_vectors_are_an_error_at_the_reported_count(weir, provider):
    provider.script(vectors(1, tokens=700))
    error = embed(weir, "east/few", input=["a", "b"]).json()["error"]
    assert error["failure"] == "MALFORMED_RESPONSE"
    assert weir.metric("weir_tokens_total", model="few", source="reported") == 700
    assert weir.metric("weir_tokens_total", model="few", source="estimated") == 0


def test_a_route_without_embeddings_says_so(weir):
    response = embed(weir, "claude/m")
    assert response.status_code == 400
    assert "embeddings" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": ""}, "input"),
        ({"input": ["a", ""]}, "input[1]"),
        ({"input": ["a", 1]}, "input[1]"),
        ({"input": [-1]}, "input[0]"),
        ({"input": ["a"] * 2049}, "input"),
        ({"dimensions": 0}, "dimensions"),
        ({"encoding_format": "hex"}, "encoding_format"),
    ],
)
def test_a_bad_request_names_its_field(weir, fields, param):
    response = embed(weir, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


@pytest.mark.parametrize(("written", "billed"), [("30", 30), (30.0, 30), (-30, 2), (2**32 - 1, 2)])
def test_a_count_is_read_as_meant_or_estimated(weir, provider, written, billed):
    provider.script(vectors(tokens=written))
    assert embed(weir).json()["usage"]["prompt_tokens"] == billed


@pytest.mark.parametrize(
    ("first", "estimated"),
    [
        (
            Reply([b'{"data": [{"embedding": [0.5'], content_type="application/json", ending="cut"),
            10,
        ),
        (Reply.json({"data": []}), 10),
        (Reply.json({"error": {"message": "Overloaded.", "code": 503}}), 0),
        (Reply.error(503), 0),
    ],
    ids=["cut", "too-few", "error-in-200", "error"],
)
def test_an_answer_that_is_lost_on_its_way_is_counted(serve, provider, first, estimated):
    weir = serve({"providers": {"east": route(provider, retry={"max_retries": 0})}})
    provider.script(first)
    assert embed(weir, input="word" * 10).is_error
    assert weir.metric("weir_tokens_total", source="estimated") == estimated
