import pytest

from adapters import FailureCode, LlmError, LlmRuntime, assemble
from tests.library.support import Scripted, call, collect, says

ONE, TWO = Scripted(*says("one")), Scripted(*says("two"))


@pytest.fixture
def runtime():
    return LlmRuntime()


def code_of(action, *arguments):
    with pytest.raises(LlmError) as raised:
        action(*arguments)
    return raised.value.failure.code


async def test_a_call_reaches_the_adapter_of_its_route(runtime):
    runtime.register_adapter(["a", "b"], ONE)
    runtime.register_adapter("other", TWO)
    texts = [(await assemble(runtime.stream(call(name)))).text for name in runtime.providers]
    assert texts == ["one", "one", "two"]


async def test_an_unknown_route_is_a_finish_that_names_the_routes(runtime):
    runtime.register_adapter(["known"], ONE)
    [finish] = await collect(runtime.stream(call("absent")))
    assert finish.reason.failure.code == "NO_ADAPTER" and "known" in finish.reason.failure.message


@pytest.mark.parametrize(
    ("routes", "adapter", "code"),
    [
        (["new", "taken"], TWO, "DUPLICATE_ADAPTER"),
        (["new", "new"], TWO, "DUPLICATE_ADAPTER"),
        ([], TWO, "INVALID_ADAPTER"),
        (["new", ""], TWO, "INVALID_ADAPTER"),
        (["new"], Scripted, "INVALID_ADAPTER"),
    ],
)
def test_a_refused_registration_changes_nothing(runtime, routes, adapter, code):
    runtime.register_adapter(["taken"], ONE)
    heard = []
    runtime.on_change(lambda: heard.append(runtime.providers))
    assert code_of(runtime.register_adapter, routes, adapter) == code
    assert (runtime.providers, heard) == (["taken"], [])


def test_replacing_is_one_step_or_none(runtime):
    handle = runtime.register_adapter(["a", "b"], ONE)
    runtime.register_adapter(["taken"], TWO)
    heard = []
    runtime.on_change(lambda: heard.append(sorted(runtime.providers)))
    assert code_of(handle.replace, ["c", "taken"]) == "DUPLICATE_ADAPTER"
    assert runtime.adapter("a") is ONE
    handle.replace(["b", "c"])
    assert heard == [["b", "c", "taken"]]


def test_one_handle_can_hold_several_adapters(runtime):
    handle = runtime.register_routes({"a": ONE, "b": TWO})
    handle.replace({"a": TWO})
    assert (runtime.providers, runtime.adapter("a")) == (["a"], TWO)
    assert code_of(handle.replace, ["a"]) == "INVALID_ADAPTER"


def test_a_disposed_handle_has_no_hold_on_its_routes(runtime):
    handle = runtime.register_adapter(["a"], ONE)
    handle.dispose()
    runtime.register_adapter(["a"], TWO)
    handle.dispose()
    assert code_of(handle.replace, ["b"]) is FailureCode.REGISTRATION_DISPOSED
    assert runtime.adapter("a") is TWO


def test_listeners_hear_each_change_even_after_one_that_fails(runtime, caplog):
    heard = []
    runtime.on_change(lambda: 1 / 0)
    stop = runtime.on_change(lambda: heard.append(runtime.providers))
    runtime.register_adapter(["a"], ONE).dispose()
    stop()
    runtime.register_adapter(["b"], ONE)
    assert heard == [["a"], []] and "listener failed" in caplog.text


async def test_a_stream_in_flight_keeps_its_adapter(runtime):
    handle = runtime.register_adapter(["main"], ONE)
    chunks = runtime.stream(call())
    await anext(chunks)
    handle.replace({"main": TWO})
    assert (await assemble(chunks)).text == "one"
