from datetime import date
from types import NoneType

from hypothesis import given
from hypothesis import strategies as st

from app.access.allowance import LEASE_US, WINDOW_US, Allowance, BudgetReservedError, Reservation
from app.store.keys import Key
from app.store.leases import Lease
from app.store.tables import DAY_US, SECOND_US
from tests.accounts.support import entry

NOW = entry("2026-03-30").started_at_us


def allowance(**limits):
    return Allowance(Key("team", "", **limits))


def ask(allowance, now=NOW, **estimates):
    reservation = Reservation("team", **estimates)
    allowance.decide(reservation, now)
    return reservation


def test_a_reservation_is_replaced_by_the_cost():
    budget = allowance(budget_nanos=10)
    first = ask(budget, nanos=10)
    assert ask(budget).refusal.code == "rate_limit_exceeded"
    budget.settle(first, [entry("2026-03-30", cost_nanos=9)], NOW)
    second = ask(budget, nanos=10)
    assert second.refusal is None
    budget.settle(second, [entry("2026-03-30", cost_nanos=1)], NOW)
    assert ask(budget).refusal.code == "insufficient_quota"


def test_a_budget_starts_afresh_with_its_period():
    refused_days = {}
    for period in ("day", "month", "total"):
        budget = allowance(budget_nanos=10, budget_period=period)
        budget.observe([], 10, budget.account.period_start(date(2026, 3, 30)))
        refused_days[period] = [day for day in range(3) if ask(budget, NOW + day * DAY_US).refusal]
    assert refused_days == {"day": [0], "month": [0, 1], "total": [0, 1, 2]}


def test_the_reservations_of_a_silent_worker_expire():
    budget = allowance(budget_nanos=10)
    budget.observe([Lease(NOW, 10, [])], 0, date.min)
    assert ask(budget, NOW + LEASE_US - 1).refusal.code == "rate_limit_exceeded"
    assert ask(budget, NOW + LEASE_US).refusal is None


def test_a_worker_that_is_alone_keeps_to_its_share_of_what_was_left():
    budget = allowance(budget_nanos=100)
    budget.observe([Lease(NOW, 0, []), Lease(NOW, 0, [])], 0, date.min)
    ask(budget, nanos=40)
    budget.published(budget.lease(NOW))
    calls = [Reservation("team", nanos=10) for _ in range(3)]
    for call in calls:
        budget.decide(call, NOW, is_alone=True)
    # The third waits, since the calls in flight may cost less than they have reserved.
    assert [type(call.refusal) for call in calls] == [NoneType, NoneType, BudgetReservedError]


def test_tokens_count_as_estimated_and_then_as_used():
    limit = allowance(tpm=100)
    first = ask(limit, tokens=100)
    assert "100 tokens" in str(ask(limit).refusal)
    limit.settle(first, [entry(input_tokens=30)], NOW)
    second = ask(limit, tokens=1)
    assert second.refusal is None
    limit.settle(second, [entry(output_tokens=70)], NOW + 5 * SECOND_US)
    assert ask(limit, NOW + 10 * SECOND_US).refusal.retry_after_s == 50


def test_local_quota_is_a_hundredth_of_what_is_left_and_lasts_a_second():
    def let_in(now):
        budget = allowance(budget_nanos=10_000)
        budget.observe([Lease(NOW, 2000, [])], 3000, date.min)
        budget.renew_local_quota(NOW)
        reservations = [Reservation("team", nanos=12) for _ in range(10)]
        return sum(budget.admit_locally(reservation, now) for reservation in reservations)

    assert (let_in(NOW), let_in(NOW + SECOND_US)) == (4, 0)


@given(st.integers(1, 5), st.lists(st.tuples(st.booleans(), st.integers(0, 20 * SECOND_US))))
def test_two_workers_let_in_no_more_than_the_limit_in_any_minute(rpm, arrivals):
    workers, now, admitted = [allowance(rpm=rpm), allowance(rpm=rpm)], NOW, []
    for which, pause in arrivals:
        now += pause
        worker = workers[which]
        worker.observe([workers[not which].lease(now)], 0, date.min)
        if refusal := ask(worker, now).refusal:
            assert sum(time > now - WINDOW_US - SECOND_US for time in admitted) >= rpm
            later = now + refusal.retry_after_s * SECOND_US
            assert sum(time > later - WINDOW_US for time in admitted) < rpm
        else:
            admitted.append(now)
            assert sum(time > now - WINDOW_US for time in admitted) <= rpm
