"""What a call may cost before it runs, and what it is billed afterwards."""

from typing import Any, Final

from adapters import CallOptions, ForwardOptions, Usage
from app.access.allowance import Reservation
from app.call.call import Call
from app.call.records import NANOS_PER_USD, AttemptRecord, CallRecord
from app.call.refusal import RefusalError
from app.config.routes import Target
from app.meter.prices import charges_by_request, cost_of
from app.store.detail import detail_of
from app.store.keys import Account
from app.store.ledger import Entry
from app.store.tables import SECOND_US
from app.store.text import storable

# Providers report counts. One that the database refused would hold up every later call.
_MOST_TOKENS: Final = 10**10
_MOST_NANOS: Final = 100_000 * NANOS_PER_USD
_PLAIN_TRANSCRIPTS: Final = ("text", "srt", "vtt")


def reservation_for(account: Account, call: Call[Any, Any]) -> Reservation:
    answers, budget = call.choices, account.budget_nanos
    tokens = call.prompt_estimate * answers if account.tpm else 0
    if budget is None:
        return Reservation(account.id, tokens)
    return Reservation(account.id, tokens, min(_dearest_answer(account, call) * answers, budget))


def _dearest_answer(account: Account, call: Call[Any, Any]) -> int:
    dearest = 0
    for target in call.targets:
        usage = Usage(call.prompt_estimate, _most_output(call, target))
        cost = cost_of(target, usage, call.started_at)
        if cost is None:
            raise RefusalError(
                "permission_denied",
                f"This {account.kind} has a budget, and the price of {storable(target.name)!r} is "
                "not known. Choose another model, or give this one a `price` in weir.yaml.",
            )
        if _has_uncounted_cost(call, target):
            raise RefusalError(
                "permission_denied",
                f"This {account.kind} has a budget, and {storable(target.name)!r} is priced by "
                "tokens that this answer would not report. Ask for JSON or, for speech, for "
                "`stream_format: sse`. Or give the model a `price.request` in weir.yaml.",
            )
        dearest = max(dearest, cost.nanos)
    return dearest


def _has_uncounted_cost(call: Call[Any, Any], target: Target) -> bool:
    """Plain sound and plain text have no place for counts, and Weir cannot estimate sound."""
    options = call.options
    if not isinstance(options, ForwardOptions) or charges_by_request(target):
        return False
    asked = options.fields.get("response_format")
    # A form's field is a list.
    formats = asked if isinstance(asked, list) else [asked]
    if options.path == "/audio/speech" and options.fields.get("stream_format") != "sse":
        sound = Usage(0, 1000)
    elif options.path.startswith("/audio/") and any(one in formats for one in _PLAIN_TRANSCRIPTS):
        sound = Usage(1000, 1000)
    else:
        return False
    cost = cost_of(target, sound, call.started_at)
    return cost is not None and cost.nanos > 0


def _most_output(call: Call[Any, Any], target: Target) -> int:
    """The longest answer that the target can give."""
    route = target.route
    options = call.route_options.get(route.name, call.options)
    if not isinstance(options, CallOptions):
        return 0
    return options.max_tokens or route.adapter.most_output_tokens(route.name, target.model)


def entries_of(call: CallRecord) -> list[Entry]:
    """One for each target that was tried, beginning with the one that answered."""
    first = _blank_entry(call, call.provider, call.model, part=0)
    entries = {(call.provider, call.model): first}
    for attempt in call.attempts:
        target = (attempt.provider, attempt.model)
        if target not in entries:
            entries[target] = _blank_entry(call, *target, part=len(entries))
        _add_attempt(entries[target], attempt)
    first.requests = 1
    first.failed_requests = int(call.outcome == "error")
    first.failure = call.failure.value if call.failure else None
    first.detail = detail_of(call)
    if client_id := call.attribution.client_id:
        first.client_id = storable(client_id)
    return list(entries.values())


def _blank_entry(call: CallRecord, provider: str, model: str, part: int) -> Entry:
    attribution = call.attribution
    return Entry(
        started_at_us=int(call.started_at * SECOND_US),
        call_id=storable(call.id),
        part=part,
        key_name=call.key_name,
        api=call.api,
        requested=storable(call.requested),
        provider=storable(provider),
        model=storable(model),
        duration_ms=round(call.duration_s * 1000),
        team=attribution.team,
        end_user=storable(attribution.user) if attribution.user else None,
        labels=attribution.labels,
    )


def _add_attempt(entry: Entry, attempt: AttemptRecord) -> None:
    entry.attempts += 1
    entry.failure = attempt.failure.value if attempt.failure else None
    usage = attempt.usage
    if usage is None:
        return
    tokens_before = entry.tokens
    entry.input_tokens += _bounded(usage.input_tokens)
    entry.cache_read_tokens += _bounded(usage.cache_read_tokens)
    entry.cache_write_tokens += _bounded(usage.cache_write_tokens)
    entry.output_tokens += _bounded(usage.output_tokens)
    entry.reasoning_tokens += _bounded(usage.reasoning_tokens)
    if attempt.estimated:
        entry.estimated_tokens += _bounded(attempt.estimated.total_tokens)
    if attempt.cost is None:
        entry.unpriced_tokens += entry.tokens - tokens_before
    if cost := attempt.booked_cost:
        entry.cost_nanos += _bounded(cost.nanos, _MOST_NANOS)
        entry.saved_nanos += _bounded(cost.saved_nanos, _MOST_NANOS)


def _bounded(count: int | None, most: int = _MOST_TOKENS) -> int:
    return min(count, most) if count and count > 0 else 0
