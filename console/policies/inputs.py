"""The form field for each type of setting. An empty field states nothing, and the value beneath it applies."""

from decimal import Decimal
from typing import Any

from django import forms
from msgspec import inspect

from console.policies.schema import Setting
from console.ui.forms import MAX_COUNT, AmountField, CountField
from ledger.money import to_nanos, to_usd

# Stands for a stated null, which lifts an optional limit that the preset or the agent's policy sets.
NONE = "none"


class _OptionalCountField(CountField):
    def clean(self, value: Any) -> Any:
        lifted = str(value or "").strip().lower() in (NONE, "no limit", "unlimited", "off")
        return NONE if lifted else super().clean(value)


class _PercentField(CountField):
    def to_python(self, value: Any) -> int | None:
        return super().to_python(value and str(value).strip().removesuffix("%"))


def field_for(setting: Setting, beneath: str) -> forms.Field:
    """`beneath` is what applies when the field is left empty, in words."""
    options: dict[str, Any] = {"label": setting.title, "help_text": setting.description, "required": False}
    field: forms.Field
    match setting.type:
        case inspect.IntType(ge=least, le=most):
            plain = _PercentField if setting.path[-1].endswith("_percent") else CountField
            kind = _OptionalCountField if setting.nullable else plain
            field = kind(min_value=least or 0, max_value=most or MAX_COUNT, **options)
            if setting.nullable:
                # A numeric keypad has no letters for "none".
                del field.widget.attrs["inputmode"]
        case inspect.DecimalType():
            field = AmountField(**options)
        case inspect.StrType(max_length=most):
            field = forms.CharField(max_length=most, widget=forms.Textarea({"rows": 2}), **options)
        case _:
            choices = [(word, setting.in_words(value)) for word, value in _choices(setting).items()]
            return forms.ChoiceField(
                choices=[("", f"{beneath} (inherited)" if beneath else "Not set"), *choices], **options
            )
    field.widget.attrs["placeholder"] = beneath.removeprefix("$") if isinstance(field, AmountField) else beneath
    return field


def shown(setting: Setting, value: Any) -> Any:
    """A document's value as the field's initial one."""
    if value is None:
        return NONE
    if isinstance(setting.type, inspect.DecimalType):
        return to_nanos(Decimal(value))
    return str(value) if isinstance(value, bool) else value


def stated_value(setting: Setting, cleaned: Any) -> Any:
    """A field's cleaned value as it stands in a document."""
    match setting.type:
        case inspect.IntType():
            return None if cleaned == NONE else cleaned
        case inspect.DecimalType():
            return to_usd(cleaned)
        case inspect.StrType():
            return cleaned.replace("\r\n", "\n")
    return _choices(setting)[cleaned]


def _choices(setting: Setting) -> dict[str, Any]:
    values = setting.type.values if isinstance(setting.type, inspect.LiteralType) else (True, False)
    return {str(value): value for value in values} | ({NONE: None} if setting.nullable else {})
