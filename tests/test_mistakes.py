"""What a user is told about a likely slip."""

import traceback
import warnings

import pytest

import m3lake
from m3lake import LakeError, OutsideDatesWarning, UnknownNameWarning
from tests.frames import trades


def count(state, size):
    state.rows += len(size)


CALLS = {
    "trades": lambda lake, day: lake.trades("AAA", day, day),
    "batches": lambda lake, day: lake.batches("trades", "AAA", day, day),
    "scan": lambda lake, day: lake.scan("trades", "AAA", day, day),
    "high_bid": lambda lake, day: lake.high_bid("AAA", day, day),
    "vwab": lambda lake, day: lake.vwab("AAA", day),
    "stats": lambda lake, day: lake.stats("AAA", day, day),
    "volume_curve": lambda lake, day: lake.volume_curve("AAA", [day]),
    "nbbo": lambda lake, day: lake.nbbo("AAA", day),
    "bars": lambda lake, day: lake.bars("AAA", day, day, every="1h"),
    "grid": lambda lake, day: lake.grid("AAA", day, day, "1h"),
    "sign_trades": lambda lake, day: lake.sign_trades("AAA", day, day),
    "liquidity": lambda lake, day: lake.liquidity("AAA", day),
    "fold": lambda lake, day: lake.fold(count, "trades", "AAA", day, day, state={"rows": 0}),
}


def warnings_of(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return [(own.category, str(own.message), own.filename) for own in caught]


@pytest.mark.parametrize("call", CALLS)
def test_dates_wholly_outside_the_lakes_warn_once_at_the_users_line(tiny_lake, call):
    first, *_, last = tiny_lake.dates("trades")
    for day in ("2010-12-30", "2011-12-31"):
        [(category, message, file)] = warnings_of(CALLS[call], tiny_lake, day)
        assert (category, file) == (OutsideDatesWarning, __file__)
        assert day in message and message.endswith(f"outside the lake's dates, which run from {first} to {last}.")
    # The second is a holiday.
    assert warnings_of(CALLS[call], tiny_lake, last) == warnings_of(CALLS[call], tiny_lake, "2011-12-25") == []


def test_a_range_that_reaches_a_date_of_any_table_and_a_later_snapshot_give_no_warning(empty_lake):
    assert warnings_of(empty_lake.trades, None, "2011-01-03") == []
    empty_lake.append("trades", trades())
    empty_lake.append("signals", trades(time="2011-01-05 10:00"))
    assert warnings_of(empty_lake.trades, None, "2011-01-04") == []
    assert warnings_of(empty_lake.trades, None, "2010-01-01", "2011-01-03") == []
    assert warnings_of(empty_lake.snapshot, None, "2012-01-01") == []
    assert len(warnings_of(empty_lake.trades, None, None, "2011-01-03 00:00")) == 1
    assert len(warnings_of(empty_lake.snapshot, None, "2011-01-02")) == 1
    assert len(warnings_of(empty_lake.delete, "trades", "2011-01-06", None)) == 1


@pytest.mark.parametrize(
    ("asked", "ending"), [("aaa", "Did you mean 'AAA'?"), ("brk-b ", "mean 'BRK.B'?"), ("AAB", "'AAB'.")]
)
def test_a_name_in_another_case_or_punctuation_is_suggested(empty_lake, asked, ending):
    empty_lake.append("trades", trades(symbol=["AAA", "BRK.B"]))
    [(category, message, _)] = warnings_of(empty_lake.trades, asked)
    assert category is UnknownNameWarning and message.endswith(ending)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2011-11-31", "is a day that does not exist: 2011-11 has 30 days"),
        ("2011-02-29 10:00", "is a day that does not exist: 2011-02 has 28 days"),
        ("2011-30-12", "has a month that does not exist"),
        ("2011-12-30 25:00", "has a time of day that does not exist"),
    ],
)
def test_a_day_that_does_not_exist_is_called_so(empty_lake, text, message):
    for call in (CALLS["trades"], CALLS["vwab"], lambda lake, day: lake.append("trades", trades(time=day))):
        with pytest.raises(LakeError, match=message):
            call(empty_lake, text)


@pytest.mark.parametrize(
    "call",
    [
        lambda lake: lake.trades("AAA", "soon"),
        lambda lake: lake.sql("SELECT nothing FROM trades"),
        lambda lake: lake.append("trades", trades(price="dear")),
        lambda lake: m3lake.open(lake.path / "nothing"),
        lambda lake: m3lake.bench.run(lake, "nothing"),
    ],
)
def test_a_mistake_has_a_short_traceback(tiny_lake, call):
    with pytest.raises(LakeError) as refusal:
        call(tiny_lake)
    shown = "".join(traceback.format_exception(refusal.value))
    assert shown.count("Traceback") == 1 and shown.count('  File "') == shown.count(__file__) == 2
