import json

import openai
import pytest

from tests.support import chat, messages
from tests.support.fixtures import module_provider  # noqa: F401
from tests.support.inprocess import InProcessWeir
from tests.support.provider import Reply, sse
from tests.support.weir import route

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

ASK = {"prompt": "add(", "suffix": ")"}


def piece(text, finish=None, **more):
    return sse({"choices": [{"index": 0, "text": text, "finish_reason": finish, **more}]})


def filled(*texts):
    return Reply([*map(piece, texts), piece("", "stop"), chat.usage(), chat.DONE])


def generated(*texts):
    lines = [*({"response": text} for text in texts), {"done": True, "eval_count": 2}]
    return Reply([json.dumps(line).encode() + b"\n" for line in lines])


@pytest.fixture(scope="module")
def client(provider, tmp_path_factory):
    adapters = ("deepseek", "ollama", "anthropic", "openai-compatible")
    routes = {name: route(provider, name, api_key_env=None) for name in adapters}
    routes["mistral"] = route(provider, vendor="mistral")
    config = {"providers": routes, "aliases": {"either": ["anthropic/m", "deepseek/m"]}}
    with (
        InProcessWeir(tmp_path_factory.mktemp("weir"), config) as weir,
        openai.OpenAI(base_url=f"{weir.url}/v1", api_key="unused", max_retries=0) as connected,
    ):
        yield connected


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def complete(request, client):
    """Gives the choices of all chunks."""

    def choices(model, **fields):
        got = client.completions.create(model=model, stream=request.param, **fields)
        return [choice for chunk in (got if request.param else [got]) for choice in chunk.choices]

    return choices


def text_of(choices):
    return "".join(choice.text for choice in choices)


@pytest.mark.parametrize(
    ("model", "reply", "path"),
    [
        ("deepseek/m", filled("a, ", "b"), "/beta/completions"),
        ("either", filled("a, ", "b"), "/beta/completions"),
        ("openai-compatible/m", filled("a, ", "b"), "/completions"),
        ("mistral/codestral-latest", chat.answer("a, ", "b"), "/fim/completions"),
        ("ollama/m", generated("a, ", "b"), "/api/generate"),
    ],
)
def test_the_middle_is_filled_in(provider, complete, model, reply, path):
    provider.script(reply)
    choices = complete(model, **ASK)
    assert (text_of(choices), choices[-1].finish_reason) == ("a, b", "stop")
    sent = provider.requests[-1]
    assert sent.path == path and ASK.items() <= sent.json.items()


def test_deepseek_gets_a_limit_that_it_takes_and_nothing_of_chat(provider, client):
    provider.script(filled("a"))
    raw = client.completions.with_raw_response.create(model="deepseek/m", temperature=0, **ASK)
    assert "x-weir-dropped" not in raw.headers and raw.parse().usage.total_tokens == 15
    sent = provider.requests[-1].json
    assert sent["max_tokens"] == 4096 and "thinking" not in sent


def test_a_prompt_is_raw_text_both_ways(provider, complete):
    provider.script(generated("<think>", "a</think>"))
    assert text_of(complete("ollama/m", prompt=["<|fim|>"])) == "<think>a</think>"
    assert provider.requests[-1].json["raw"] is True


def test_a_route_that_only_chats_takes_a_prompt_and_refuses_a_suffix(provider, complete):
    provider.script(messages.answer(messages.text("Hello")))
    assert text_of(complete("anthropic/m", prompt="Hi", suffix="")) == "Hello"
    for model in ("anthropic/m", "mistral/mistral-large-latest"):
        with pytest.raises(openai.BadRequestError) as raised:
            complete(model, **ASK)
        assert raised.value.param == "suffix"


def test_a_server_without_completions_is_asked_in_chat(provider, complete):
    provider.script(Reply.json({"detail": "Not Found"}, 404), chat.answer("Hello"))
    assert text_of(complete("openai-compatible/m", prompt="Hi")) == "Hello"
    assert provider.requests[-1].json["messages"] == [{"role": "user", "content": "Hi"}]


def test_an_empty_completion_is_an_answer_and_is_not_retried(provider, complete):
    provider.script(filled())
    before = len(provider.requests)
    assert text_of(complete("deepseek/m", **ASK)) == ""
    assert len(provider.requests) == before + 1


def test_echo_opens_each_choice(provider, complete):
    provider.script(filled("b"), filled("b"))
    choices = complete("deepseek/m", prompt="a", echo=True, n=2)
    assert [text_of(one for one in choices if one.index == at) for at in (0, 1)] == ["ab", "ab"]


def test_logprobs_have_the_form_of_completions(provider, complete):
    given = {"tokens": ["a", "b"], "token_logprobs": [-1, -2], "top_logprobs": [{"a": -1}, {}]}
    provider.script(Reply([piece("ab", "length", logprobs=given), chat.DONE]))
    choices = complete("openai-compatible/m", prompt="Hi", logprobs=1)
    assert choices[0].logprobs.model_dump() == given | {"text_offset": [0, 1]}
    assert (choices[-1].finish_reason, provider.requests[-1].json["logprobs"]) == ("length", 1)


def test_a_cut_stream_is_an_error(provider, client):
    provider.script(Reply([piece("a")]))
    with pytest.raises(openai.APIError) as raised:
        list(client.completions.create(model="deepseek/m", stream=True, **ASK))
    assert raised.value.body["failure"] == "STREAM_CLOSED"


def test_a_continuation_has_the_answer_so_far_in_its_prompt(provider, client):
    provider.script(Reply([piece("a,")]), filled(" b"))
    headers = {"x-weir-continuation": "prompt"}
    got = client.completions.create(model="deepseek/m", stream=True, extra_headers=headers, **ASK)
    assert text_of(chunk.choices[0] for chunk in got) == "a, b"
    sent = provider.requests[-1].json
    assert (sent["prompt"], sent["suffix"]) == ("add(a,", ")")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": ""}, "prompt"),
        ({"prompt": ["a", "b"]}, "prompt"),
        ({"prompt": [1, 2]}, "prompt[0]"),
        ({"prompt": "a", "best_of": 2}, "best_of"),
        ({"prompt": "a", "echo": True, "logprobs": 0}, "echo"),
        ({"prompt": "a", "extra_body": {"messages": []}}, "messages"),
    ],
)
def test_what_cannot_be_served_is_named(client, fields, named):
    with pytest.raises(openai.BadRequestError) as raised:
        client.completions.create(model="deepseek/m", **fields)
    assert raised.value.param == named


def test_middleware_masks_the_prompt_and_the_suffix(serve, provider):
    secret = "AKIA" + "IOSFODNN7EXAMPLE"
    weir = serve({"providers": {"own": route(provider)}, "middleware": ["redact"]})
    provider.script(filled("a"))
    body = {"model": "own/m", "prompt": f"a = {secret}", "suffix": f"b = {secret}"}
    assert weir.http.post("/v1/completions", json=body).is_success
    sent = provider.requests[-1]
    assert sent.json["suffix"].startswith("b = ") and secret.encode() not in sent.body
