import json
import subprocess
import sys
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from adapters import Served
from adapters.http.served import find_served
from app.config.problems import SetupError
from app.meter.traces import check_traces
from tests.support import chat
from tests.support.provider import Provider, Reply, sse
from tests.support.weir import Weir, route

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
PARENT_ID = "b7ad6b7169203331"
ADMIN_KEY = "admin-key-of-the-test"
PROMPT = "a prompt that is private"
ANSWER = "an answer that is private"
NAMED = sse({"id": "chatcmpl-7", "model": "big-0611", "choices": []})
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


@dataclass
class Run:
    exports: list
    ids: dict
    began_ns: int
    ended_ns: int
    provider_port: int

    @property
    def batches(self):
        requests = [ExportTraceServiceRequest.FromString(one.body) for one in self.exports]
        return [batch for request in requests for batch in request.resource_spans]

    @property
    def spans(self):
        scopes = [scope for batch in self.batches for scope in batch.scope_spans]
        return [span for scope in scopes for span in scope.spans]

    def trace(self, case):
        """The span of a call, and those of its attempts."""
        [call] = [s for s in self.spans if attributes(s).get("weir.request_id") == self.ids[case]]
        return call, [span for span in self.spans if span.parent_span_id == call.span_id]


def attributes(holder):
    return {pair.key: plain(pair.value) for pair in holder.attributes}


def plain(value):
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def make_calls(weir, provider):
    def call(model, *replies, traceparent="", **fields):
        provider.script(*replies)
        response = weir.chat(model, PROMPT, {"traceparent": traceparent}, **fields)
        return response.headers["x-request-id"]

    answer = chat.answer(NAMED, 0.05, ANSWER, prompt=100, completion=20, cached=60)
    parent = f"00-{TRACE_ID}-{PARENT_ID}"
    return {
        "failover": call("smart", Reply.error(500), answer, traceparent=f"{parent}-01"),
        "unsampled": call("west/big", answer, traceparent=f"{parent}-00"),
        "bad-parent": call("west/big", answer, traceparent="00-nonsense"),
        "rejected": call("west/big", Reply.error(400, f"Cannot take {PROMPT}")),
        "cut": call("west/big", chat.cut(NAMED, ANSWER, 0.05), stream=True),
        "known": call("europe/small", answer),
        "limit": call("west/big", *[chat.answer(ANSWER, finish_reason="length")] * 2, n=2),
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """No batch is due while Weir runs, so all that arrives was sent by the shutdown."""
    with Provider() as provider, Provider() as collector:
        collector.respond = lambda _: Reply(content_type="application/x-protobuf")
        price = {"input": 1, "output": 2, "cache_read": 0.5}
        west = route(provider, models=[{"id": "big", "price": price}])
        europe = route(provider, vendor="mistral", api_key_env="EUROPE_KEY")
        config = {
            "providers": {"east": route(provider), "west": west, "europe": europe},
            "aliases": {"smart": ["east/small", "west/big"]},
        }
        env = {
            "WEIR_API_KEY": ADMIN_KEY,
            "EUROPE_KEY": "key-of-the-test",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=blue",
            "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
            "OTEL_BSP_SCHEDULE_DELAY": "600000",
        }
        began_ns = time.time_ns()
        with Weir(tmp_path_factory.mktemp("traces"), config, env) as weir:
            ids = make_calls(weir, provider)
            assert collector.requests == []
        return Run(collector.requests, ids, began_ns, time.time_ns(), urlsplit(provider.url).port)


def test_the_standard_variables_shape_the_export(run):
    assert {(one.path, one.headers["x-tenant"]) for one in run.exports} == {("/v1/traces", "blue")}
    resource = attributes(run.batches[0].resource)
    assert resource["service.name"] == "weir"
    assert resource["deployment.environment.name"] == "test"


def test_a_call_joins_its_clients_trace(run):
    call, attempts = run.trace("failover")
    assert (call.name, call.kind) == ("weir chat", Span.SPAN_KIND_SERVER)
    assert call.parent_span_id.hex() == PARENT_ID
    assert {span.trace_id.hex() for span in [call, *attempts]} == {TRACE_ID}
    assert call.status.code == Status.STATUS_CODE_UNSET
    described = attributes(call)
    assert described.pop("gen_ai.response.time_to_first_chunk") > 0.04
    assert described == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "west",
        "gen_ai.request.model": "smart",
        "gen_ai.response.id": "chatcmpl-7",
        "gen_ai.response.model": "big-0611",
        "gen_ai.response.finish_reasons": ["stop"],
        "weir.request_id": run.ids["failover"],
        "weir.route": "west",
        "weir.api": "chat",
        "weir.key": "(admin)",
        "weir.outcome": "ok",
        "weir.attempts": 2,
    }


def test_each_attempt_has_its_own_target_failure_and_tokens(run):
    _, (failed, answered) = run.trace("failover")
    assert (failed.name, failed.kind) == ("chat small", Span.SPAN_KIND_CLIENT)
    assert failed.status.code == Status.STATUS_CODE_ERROR
    request = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.stream": True,
        "server.address": "127.0.0.1",
        "server.port": run.provider_port,
    }
    assert attributes(failed) == request | {
        "gen_ai.response.finish_reasons": ["error"],
        "gen_ai.provider.name": "east",
        "gen_ai.request.model": "small",
        "weir.route": "east",
        "weir.attempt": 1,
        "error.type": "SERVER",
    }
    described = attributes(answered)
    assert described.pop("gen_ai.response.time_to_first_chunk") > 0.04
    assert described == request | {
        "gen_ai.response.id": "chatcmpl-7",
        "gen_ai.response.model": "big-0611",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.provider.name": "west",
        "gen_ai.request.model": "big",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.output_tokens": 20,
        "weir.route": "west",
        "weir.attempt": 2,
        "weir.usage_estimated": False,
        "weir.cost_usd": pytest.approx((40 * 1 + 60 * 0.5 + 20 * 2) / 1e6),
    }


def test_a_well_known_provider_has_the_conventions_name(run):
    call, [attempt] = run.trace("known")
    for described in map(attributes, (call, attempt)):
        assert described["gen_ai.provider.name"] == "mistral_ai"
        assert described["weir.route"] == "europe"


def test_spans_carry_the_times_of_the_work_not_of_their_making(run):
    call, (failed, answered) = run.trace("failover")
    starts = [span.start_time_unix_nano for span in (call, failed, answered)]
    assert run.began_ns < starts[0] <= starts[1] < starts[2]
    assert starts[2] + 40 * 10**6 < answered.end_time_unix_nano < run.ended_ns


def test_a_cut_answer_is_an_error_whose_tokens_are_estimated(run):
    call, [attempt] = run.trace("cut")
    assert call.status.code == Status.STATUS_CODE_ERROR
    assert attributes(call)["error.type"] == attributes(attempt)["error.type"]
    assert attributes(call)["gen_ai.response.finish_reasons"] == ["error"]
    assert attributes(call)["gen_ai.request.stream"] is True
    assert attributes(attempt)["gen_ai.response.id"] == "chatcmpl-7"
    assert attributes(attempt)["weir.usage_estimated"] is True


def test_each_choice_has_its_finish_reason_in_the_conventions_words(run):
    described = attributes(run.trace("limit")[0])
    assert described["gen_ai.response.finish_reasons"] == ["length", "length"]
    assert "gen_ai.response.model" not in described


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"type": "message_start", "message": {"id": "a", "model": "m"}}, Served("a", "m")),
        ({"type": "response.created", "response": {"id": "a", "model": "m"}}, Served("a", "m")),
        ({"responseId": "a", "modelVersion": "m", "candidates": []}, Served("a", "m")),
        ({"model": "m", "message": {"role": "assistant", "content": "Hi"}}, Served(None, "m")),
        ({"id": 7, "model": "m" * 999}, Served(None, "m" * 256)),
        ({"id": "", "model": "", "choices": []}, None),
        ({"message": "overloaded"}, None),
        ([], None),
    ],
)
def test_where_each_dialect_names_its_answer(event, expected):
    assert find_served(json.dumps(event).encode()) == expected


def test_a_trace_that_the_client_does_not_sample_is_not_sent(run):
    traced = {attributes(span).get("weir.request_id") for span in run.spans} - {None}
    assert traced == set(run.ids.values()) - {run.ids["unsampled"]}


def test_a_bad_traceparent_starts_a_new_trace(run):
    call, attempts = run.trace("bad-parent")
    assert (call.parent_span_id, len(attempts)) == (b"", 1)


def test_no_prompt_answer_or_key_is_sent_even_where_a_provider_quotes_it(run):
    assert attributes(run.trace("rejected")[0])["error.type"] == "INVALID_REQUEST"
    sent = b"".join(export.body for export in run.exports)
    assert [text for text in (PROMPT, ANSWER, ADMIN_KEY) if text.encode() in sent] == []


@pytest.fixture
def set_variables(monkeypatch):
    def set_all(env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "gateway", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "True"}, False),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
        (ENDPOINT, True),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_HEADERS": "a=b, Authorization=Basic dTpw==,"}, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://127.0.0.1/v1/traces"}, True),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, True),
    ],
)
def test_what_switches_traces_on(set_variables, env, expected):
    set_variables(env)
    assert check_traces() is expected


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization: Bearer secret=="),
        ("OTEL_EXPORTER_OTLP_HEADERS", 'a=b,authorization="secret"'),
    ],
)
def test_a_setting_that_would_lose_the_traces_is_named(set_variables, variable, value):
    set_variables(ENDPOINT | {variable: value})
    with pytest.raises(SetupError, match=f"^{variable}: ") as raised:
        check_traces()
    assert "secret" not in str(raised.value)


def test_a_value_that_the_sdk_rejects_is_a_setup_error(set_variables):
    set_variables(ENDPOINT | {"OTEL_BSP_MAX_QUEUE_SIZE": "0"})
    with pytest.raises(SetupError, match="max_queue_size"):
        check_traces()


def without_the_extra(weir, program):
    hide = "import sys; sys.modules['opentelemetry.sdk'] = None\n"
    command = [sys.executable, "-c", hide + program]
    options = {"capture_output": True, "text": True, "timeout": 60}
    return subprocess.run(command, cwd=weir.folder, env=weir.env, **options)


def test_off_the_gateway_runs_without_the_sdk(make_weir):
    program = """
import asyncio
from app.main import app

async def start_and_stop():
    async with app.state.gateway.running():
        print("app.meter.spans" in sys.modules)

asyncio.run(start_and_stop())
"""
    done = without_the_extra(make_weir(), program)
    assert done.stdout == "False\n", done.stderr


def test_on_without_the_extra_the_start_says_what_to_install(make_weir):
    weir = make_weir(env=ENDPOINT)
    arguments = ["weir", "serve", "--workers", "2", "--port", str(weir.port)]
    done = without_the_extra(weir, f"from app.cli.main import main; sys.argv = {arguments}; main()")
    assert done.returncode != 0
    assert f"{sys.executable} -m pip install --editable '.[otel]'" in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
