"""Form fields that take numbers as people type them."""

from typing import Any

from django import forms
from django.http import QueryDict

from ledger.amounts import parse_amount, parse_nanos
from ledger.money import NANOS_PER_USD, to_usd

MAX_COUNT = 10**12
MAX_ID = 2**62


class AmountInput(forms.TextInput):
    template_name = "ui/amount_input.html"

    def __init__(self, attrs: dict[str, Any] | None = None) -> None:
        super().__init__({"inputmode": "decimal", "autocomplete": "off", **(attrs or {})})


class AmountField(forms.Field):
    """Dollars on the page, integer nano-dollars in `initial` and `cleaned_data`. None when left empty."""

    widget = AmountInput

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, int):
            return value
        decimals = to_usd(value).partition(".")[2]
        # Exactly three decimals would read as a thousands group when the form comes back.
        return f"{value // NANOS_PER_USD:,}.{decimals}{'0' if len(decimals) == 3 else ''}"

    def to_python(self, value: Any) -> int | None:
        if value is None or isinstance(value, int):
            return value
        text = value.strip()
        try:
            # The input shows a dollar sign before whatever is typed.
            return parse_nanos(f"${text}" if text[0].isdigit() and "," in text else text) if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class CountField(forms.IntegerField):
    """A whole number: `2,000,000`, `2 000 000`, `50k` or `1.5M`."""

    def __init__(self, *, min_value: int = 0, max_value: int = MAX_COUNT, **options: Any) -> None:
        options.setdefault("widget", forms.TextInput({"inputmode": "numeric", "autocomplete": "off"}))
        super().__init__(min_value=min_value, max_value=max_value, **options)

    def prepare_value(self, value: Any) -> Any:
        return f"{value:,}" if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        text = "" if value is None else str(value).strip()
        if not text:
            return None
        # In a whole number, one separator before three digits can only group thousands.
        decimal_mark = None if text[-1].isalpha() else "," if "." in text else "."
        try:
            number = parse_amount(text, decimal_mark)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        if number != number.to_integral_value():
            raise forms.ValidationError("Enter a whole number.")
        return int(number)


class FilterForm(forms.Form):
    """Filters from a query string. All are optional, and one that makes no sense is reported and left out."""

    def __init__(self, query: QueryDict) -> None:
        super().__init__(query)
        for field in self.fields.values():
            field.required = False

    @property
    def chosen(self) -> dict[str, Any]:
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value not in ("", None)}
