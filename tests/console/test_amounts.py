from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from console.ui.forms import AmountField, CountField
from ledger.amounts import decimal_mark_of, parse_amount


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$1,200", "1200"),
        (" 20.5 ", "20.5"),
        ("20,5", "20.5"),
        ("1.200,50", "1200.5"),
        ("1\u202f200,50 $", "1200.5"),
        ("1'200.50", "1200.5"),
        ("1,20,000", "120000"),
        ("1.200.000", "1200000"),
        ("USD 20", "20"),
        ("２０", "20"),
        (".5", "0.5"),
        ("0.125", "0.125"),
        ("0,125", "0.125"),
        ("1.5k", "1500"),
        ("2.5E-06", "0.0000025"),
    ],
)
def test_amounts_are_read_as_people_write_them(text, value):
    assert parse_amount(text) == Decimal(value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("1.200", "could mean 1200 or 1.20"),
        ("1,125", "could mean 1125 or 1.1250"),
        ("€20", "not in US dollars"),
        ("-5", "negative"),
        ("1,2,3", "not a number"),
        ("20 50", "not a number"),
        ("NaN", "not a number"),
        ("k", "not a number"),
        ("$", "Enter an amount"),
        ("9" * 100, "at most 64"),
    ],
)
def test_unclear_amounts_get_a_message(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse_amount(text)


def test_a_column_settles_its_own_ambiguous_cells():
    assert parse_amount("1,250", decimal_mark_of(["1,250", "0,30", "15"])) == Decimal("1.25")
    assert parse_amount("1,250", decimal_mark_of(["1,250", "0.30", "n/a"])) == 1250
    assert decimal_mark_of(["1,250", "15"]) is None


@pytest.mark.parametrize("nanos", [0, 1, 1_125_000_000, 1200 * 10**9, 12_600_000])
def test_the_amount_field_reads_back_what_it_shows(nanos):
    field = AmountField()
    assert field.clean(field.prepare_value(nanos)) == nanos


def test_the_amount_field_supplies_the_dollar_sign_that_it_shows():
    assert AmountField().clean("1,200") == 1200 * 10**9
    with pytest.raises(ValidationError, match="could mean"):
        AmountField().clean("1.200")


@pytest.mark.parametrize("text", ["1500", "1,500", "1.500", "1 500", "1.5k", "1500.0"])
def test_counts_take_any_grouping(text):
    assert CountField().clean(text) == 1500
