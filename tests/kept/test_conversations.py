"""Responses that are kept: `previous_response_id`, the routes under an id, and `background`."""

import logging
import time
from functools import partial
from unittest.mock import AsyncMock, patch

import openai
import pytest

from app.meter.log import hide_secrets
from app.store.errors import StorageError
from tests.kept.support import TEXT, WORDS, database_away, paused_answer, sdk, unique
from tests.support import chat
from tests.support.provider import Reply
from tests.support.weir import eventually

TOOLS = [{"type": "function", "name": "get_weather", "parameters": {"type": "object"}}]


def create(weir, text="Hello", previous=None, **fields):
    fields |= {"previous_response_id": previous.id} if previous else {}
    return sdk(weir).responses.create(model="p/m", input=text, **fields)


def last_prompt(pair):
    return pair.provider.requests[-1].json["messages"]


def ended(weir, made):
    eventually(lambda: sdk(weir).responses.retrieve(made.id).status != "in_progress")
    return sdk(weir).responses.retrieve(made.id)


class TestOnAnyDatabase:
    def test_a_tool_loop_goes_on_by_ids(self, pair):
        call = chat.tool_call("{}")
        pair.provider.script(chat.answer(chat.reasoning("Hm."), call, finish_reason="tool_calls"))
        first = create(pair.one, instructions="Be brief.", tools=TOOLS)
        result = {"type": "function_call_output", "call_id": "call_1", "output": "sunny"}
        second = create(pair.two, [result], first, tools=TOOLS)
        assert [one["role"] for one in last_prompt(pair)] == ["user", "assistant", "tool"]
        assert last_prompt(pair)[1]["reasoning_content"] == "Hm."
        assert second.previous_response_id == first.id
        assert sdk(pair.one).responses.retrieve(second.id) == second

    def test_a_background_response_is_followed_from_anywhere(self, pair):
        go_on = paused_answer(pair)
        made = create(pair.one, background=True)
        responses = sdk(pair.two).responses
        assert responses.retrieve(made.id).status == made.status == "in_progress"
        with pytest.raises(openai.BadRequestError, match="has not been completed"):
            create(pair.two, previous=made)
        stream = responses.retrieve(made.id, stream=True)
        go_on.set()
        whole = list(stream)
        assert whole[-1].response == responses.retrieve(made.id)
        assert whole[-1].response.output_text == TEXT
        assert list(responses.retrieve(made.id, stream=True, starting_after=4)) == whole[5:]

    def test_a_background_response_is_cancelled_from_anywhere(self, pair):
        paused_answer(pair)
        made = create(pair.one, background=True)
        eventually(lambda: pair.asked)
        assert [sdk(pair.two).responses.cancel(made.id).status for _ in "ab"] == ["cancelled"] * 2
        assert pair.provider.requests[0].abandoned.wait(15)


def test_a_turn_stores_only_what_it_adds(pair):
    first = last = create(pair.one, "x" * 100_000)
    before = pair.kept_bytes()
    for number in range(35):
        last = create([pair.one, pair.two][number % 2], str(number), last)
    assert [one["content"] for one in last_prompt(pair)[2::2]] == list(map(str, range(35)))
    assert pair.kept_bytes() - before < 35 * 3000
    create(pair.two, "Another branch.", first)
    assert len(last_prompt(pair)) == 3


def test_a_conversation_lives_as_long_as_its_latest_turn(make_pair, monkeypatch):
    pair, real_time_ns, hours = make_pair(), time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() + hours[0] * 3600 * 10**9)
    last = None
    for hours[0] in (0, 20, 40, 60):
        last = create(pair.one, previous=last)
    assert len(last_prompt(pair)) == 7
    hours[0] += 25
    with pytest.raises(openai.BadRequestError, match="send the whole conversation"):
        create(pair.one, previous=last)


def test_input_items_are_listed_page_by_page(pair):
    second = create(pair.one, [{"role": "user", "content": "Two"}], create(pair.one, "One"))
    items = list(sdk(pair.two).responses.input_items.list(second.id, limit=2))
    assert [item.content[0].text for item in items] == ["Two", TEXT, "One"]
    assert list(sdk(pair.two).responses.input_items.list(second.id, order="asc")) == items[::-1]


def test_any_kept_response_can_be_streamed(pair):
    pair.provider.script(chat.answer(chat.reasoning("Hm."), *WORDS, chat.tool_call("{}")))
    made = create(pair.one, tools=TOOLS)
    whole = list(sdk(pair.two).responses.retrieve(made.id, stream=True))
    deltas = [event.delta for event in whole if event.type.endswith(".delta")]
    assert (deltas, whole[-1].response) == (["Hm.", TEXT, "{}"], made)
    assert (
        list(sdk(pair.two).responses.retrieve(made.id, stream=True, starting_after=0)) == whole[1:]
    )


def numbered(events):
    return [(one.sequence_number, one.type, getattr(one, "delta", None)) for one in events]


def test_a_streamed_response_goes_on_after_any_of_its_events(make_pair):
    pair = make_pair(keepalive_ms=20)
    parts = [0.1, chat.reasoning("Hm."), "Zür", 0.1, "ich 🦆", chat.tool_call('{"a": 1}'), 0.1]
    pair.provider.script(chat.answer(*parts, finish_reason="tool_calls"))
    first = list(create(pair.one, tools=TOOLS, stream=True))
    again = partial(sdk(pair.two).responses.retrieve, first[-1].response.id, stream=True)
    for number in (0, len(first) // 2, len(first) - 2):
        assert numbered(again(starting_after=number)) == numbered(first[number + 1 :])


def test_a_stream_with_a_discarded_attempt_goes_on_after_any_of_its_events(make_pair):
    pair = make_pair(aliases={"both": ["p/m", "p/other"]})
    pair.provider.script(chat.cut(chat.reasoning("Hm"), chat.reasoning(", no.")))
    first = list(sdk(pair.one).responses.create(model="both", input="Hello", stream=True))
    assert first[-1].response.output[0].status == "incomplete"
    again = partial(sdk(pair.two).responses.retrieve, first[-1].response.id, stream=True)
    for number in range(len(first) - 1):
        assert numbered(again(starting_after=number)) == numbered(first[number + 1 :])


@pytest.mark.parametrize("tools", [TOOLS, [{"type": "custom", "name": TOOLS[0]["name"]}]])
@pytest.mark.parametrize("after", [[], ["More"]])
def test_a_stream_with_a_cut_call_goes_on_after_any_of_its_events(pair, tools, after):
    call = chat.tool_call('{"input": "Os', name=TOOLS[0]["name"])
    pair.provider.script(chat.answer("So", call, *after, finish_reason="length"))
    first = list(create(pair.one, tools=tools, stream=True))
    again = partial(sdk(pair.two).responses.retrieve, first[-1].response.id, stream=True)
    assert list(again())[-1].response == first[-1].response
    assert not [item for item in first[-1].response.output if item.type.endswith("call")]
    for number in (0, len(first) // 2, len(first) - 2):
        assert numbered(again(starting_after=number)) == numbered(first[number + 1 :])


def test_events_that_cannot_be_made_again_are_not_resumed(pair):
    pair.provider.script(chat.answer(chat.tool_call(" "), finish_reason="tool_calls"))
    *_, last = create(pair.one, tools=TOOLS, stream=True)
    again = partial(sdk(pair.two).responses.retrieve, last.response.id, stream=True)
    assert list(again())[-1].response == last.response
    with pytest.raises(openai.BadRequestError, match="background: true"):
        again(starting_after=3)


@pytest.mark.parametrize("background", [False, True])
def test_deleting_leaves_nothing(pair, background):
    before = pair.kept_bytes()
    made = ended(pair.two, create(pair.one, background=background))
    sdk(pair.two).responses.delete(made.id)
    assert pair.kept_bytes() <= before
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        create(pair.one, previous=made)
    assert pair.one.http.delete(f"/v1/responses/{made.id}").status_code == 404


def test_no_replica_resolves_an_item_of_a_deleted_response(pair):
    made = create(pair.one)
    reference = [{"type": "item_reference", "id": made.output[0].id}]
    for weir in (pair.one, pair.two):
        create(weir, reference)
    sdk(pair.two).responses.delete(made.id)
    for weir in (pair.one, pair.two):
        with pytest.raises(openai.BadRequestError, match="does not have"):
            create(weir, reference)


def test_an_item_that_was_made_in_an_outage_outlasts_it(pair):
    with database_away(pair.one):
        create(pair.one)
        made = create(pair.one)
    create(pair.one, [{"type": "item_reference", "id": made.output[0].id}])
    assert last_prompt(pair)[0]["content"] == TEXT


def test_another_key_finds_nothing(pair):
    made = ended(pair.one, create(pair.one, background=True))
    routes = ["GET ", "GET ?stream=true", "GET /input_items", "POST /cancel", "DELETE "]
    for method, end in (one.split(" ") for one in routes):
        path = f"/responses/{made.id}{end}"
        assert pair.one.http.request(method, path, headers=pair.stranger).status_code == 404
        wrong = {"authorization": "Bearer wrong"}
        assert pair.one.http.request(method, path, headers=wrong).status_code == 401
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        create(pair.one, previous=made, extra_headers=pair.stranger)


def test_store_false_keeps_not_even_reasoning(pair):
    call, before = chat.tool_call("{}", call_id=unique()), pair.kept_bytes()
    pair.provider.script(chat.answer(chat.reasoning("Hm."), call, finish_reason="tool_calls"))
    create(pair.one, tools=TOOLS, store=False)
    assert pair.kept_bytes() <= before
    with pytest.raises(openai.BadRequestError, match="needs `store: true`"):
        create(pair.one, store=False, background=True)


def test_store_false_on_chat_holds_reasoning_only_in_memory(pair):
    call, before = chat.tool_call("{}", call_id=unique()), pair.kept_bytes()
    pair.provider.script(chat.answer(chat.reasoning("Hm."), call, finish_reason="tool_calls"))
    (made,) = pair.one.chat("p/m", "Hello", store=False).json()["choices"][0]["message"][
        "tool_calls"
    ]
    assert pair.kept_bytes() <= before
    messages = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": "sunny"},
    ]
    sdk(pair.one).chat.completions.create(model="p/m", messages=messages, store=False)
    assert last_prompt(pair)[1]["reasoning_content"] == "Hm."


def test_a_database_that_is_away_is_not_the_clients_fault(pair):
    kept = create(pair.one)
    with database_away(pair.one):
        assert create(pair.one).store is False
        assert pair.one.http.get(f"/v1/responses/{kept.id}").status_code == 503
        with pytest.raises(openai.InternalServerError, match="database"):
            create(pair.one, previous=kept)


def test_a_background_failure_can_be_read(pair):
    pair.provider.script(Reply.error(500, "Out of order."))
    failed = ended(pair.two, create(pair.one, background=True))
    assert (failed.status, "Out of order." in failed.error.message) == ("failed", True)


def test_a_refused_background_call_keeps_its_status_and_nothing_else(pair, monkeypatch):
    before = pair.kept_bytes()
    monkeypatch.setattr(pair.one.gateway.pipeline, "draining", True)
    with pytest.raises(openai.InternalServerError, match="shutting down"):
        create(pair.one, background=True, extra_headers={"idempotency-key": unique()})
    assert pair.kept_bytes() <= before


def test_a_background_request_with_a_key_runs_once(pair):
    once = {"background": True, "extra_headers": {"idempotency-key": unique()}}
    first, again = create(pair.one, **once), create(pair.two, **once)
    assert (again.id, ended(pair.two, again).output_text, pair.asked) == (first.id, TEXT, 1)
    with pytest.raises(openai.UnprocessableEntityError):
        create(pair.two, "Something else", **once)
    sdk(pair.one).responses.delete(first.id)
    with pytest.raises(openai.NotFoundError, match="Use a new key"):
        create(pair.two, **once)


def test_the_access_log_of_plain_uvicorn_has_no_id():
    record = logging.makeLogRecord({"msg": "%s %d", "args": ("/responses/resp_0a1b/cancel", 200)})
    assert hide_secrets(record)
    assert record.getMessage() == "/responses/resp_.../cancel 200"


def test_a_background_response_waits_out_an_outage(pair, monkeypatch):
    monkeypatch.setattr("app.api.responses.kept.LEASE_S", 0)
    go_on = paused_answer(pair)
    made = create(pair.one, background=True)
    counted = pair.one.metric("weir_attempts_total")
    with database_away(pair.one):
        go_on.set()
        eventually(lambda: pair.one.metric("weir_attempts_total") > counted)
        eventually(lambda: not pair.one.gateway.storage.health.ok)
    assert ended(pair.two, made).output_text == TEXT


def test_a_lease_that_lapsed_in_an_outage_is_no_death(pair):
    go_on = paused_answer(pair)
    made = create(pair.one, background=True)
    with database_away(pair.two):
        assert pair.two.http.get(f"/v1/responses/{made.id}").status_code == 503
    with patch.object(pair.two.gateway.logs, "head", AsyncMock(return_value=None)):
        assert sdk(pair.two).responses.retrieve(made.id).status == "in_progress"
    go_on.set()
    assert ended(pair.two, made).output_text == TEXT


def test_trouble_with_kept_entries_is_no_outage_for_keys_and_budgets(pair):
    storage = pair.one.gateway.storage
    with (
        patch("app.store.entries.change", side_effect=StorageError("It took too long.")),
        patch.object(storage.health, "fail") as fail,
    ):
        assert create(pair.one).model_extra["store"] is False
    fail.assert_not_called()
    eventually(lambda: create(pair.one).model_extra["store"])
