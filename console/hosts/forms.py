"""Limits as forms. An empty figure means no limit."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from django import forms

from agents.hosts.limits import DOCUMENTS, host_pattern
from agents.hosts.models import Scope
from agents.models import ApiKey
from agents.rules.traffic.limits import MAX_REQUESTS, EndpointLimit, Rate
from brakeline.wire import MAX_ID_LENGTH
from console.accounts.access import Visitor, tenant_ids, visible
from console.ui.forms import CountField
from ledger.errors import Refused
from ledger.models import Tenant

_FIGURE = re.compile(r"[\s,;]+(\d[\d,.]*k?) ?(?:/|per |a ) ?(min(?:ute)?|day)\b", re.IGNORECASE)
_UNLIMITED = re.compile(r"\s+unlimited$", re.IGNORECASE)


def rate_in_words(rate: Mapping[str, Any]) -> str:
    """As the lists in the form take it."""
    figures = [(rate["per_minute"], "minute"), (rate["per_day"], "day")]
    return " ".join(f"{figure:,}/{period}" for figure, period in figures if figure is not None) or "unlimited"


def _count(label: str, help_text: str = "", least: int = 1, most: int = MAX_REQUESTS, required: bool = False) -> Any:
    return CountField(label=label, help_text=help_text, min_value=least, max_value=most, required=required)


def _list(label: str, help_text: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=150_000, widget=widget)


def _rated_lines(text: str, example: str) -> Iterator[tuple[int, str, dict[str, int | None]]]:
    """Each line's number, what it names, and the figures that follow."""
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line:
            continue
        figures = _FIGURE.findall(line)
        subject = _UNLIMITED.sub("", _FIGURE.sub("", line))
        periods = {"per_day" if period.lower() == "day" else "per_minute": figure for figure, period in figures}
        if subject == line or len(periods) < len(figures):
            raise forms.ValidationError(f"Line {number}: write it like {example}")
        try:
            rate = {
                name: CountField(min_value=int(name != "per_day"), max_value=MAX_REQUESTS).clean(figure)
                for name, figure in periods.items()
            }
        except forms.ValidationError as error:
            raise forms.ValidationError(f"Line {number}: {error.messages[0]}") from None
        yield number, subject, rate


class RateForm(forms.Form):
    """Shows those of its fields that the scope's document has. `limits` is that document, once the form is valid."""

    per_minute = _count("Requests a minute", "Empty for no limit.")
    per_day = _count("Requests a day", "Empty for no limit. Zero refuses all.", least=0)
    session_per_minute = _count("A minute, for one session", "Empty for no limit of its own.")
    regular_per_minute = _count("A minute, for machine-regular callers", "Empty to leave them alone.")
    circuit_failures = _count("Failures that open the circuit", most=1000, required=True)
    circuit_cool_down_s = _count("Cool-down, in seconds", most=3600, required=True)
    endpoints = _list("Heavy endpoints", "One a line, such as GET /export/* 5/minute 100/day")
    callers = _list(
        "Callers with limits of their own", "One a line, such as 10.0.0.7 1,000/minute or partner unlimited"
    )
    reason = forms.CharField(required=False, max_length=500, help_text="For the audit log.")

    limits: Rate

    def __init__(self, scope: str, data: Any, limits: Rate, **initial: Any) -> None:
        shown = msgspec.to_builtins(limits)
        endpoints = zip(getattr(limits, "endpoints", ()), shown.get("endpoints", ()), strict=True)
        shown["endpoints"] = "\n".join(f"{each.label} {rate_in_words(rate)}" for each, rate in endpoints)
        shown["callers"] = "\n".join(f"{name} {rate_in_words(rate)}" for name, rate in shown.get("callers", {}).items())
        super().__init__(data, initial=shown | initial, label_suffix="")
        self._document = DOCUMENTS[scope]
        for name in RateForm.base_fields.keys() - {*self._document.__struct_fields__, "reason"}:
            del self.fields[name]

    def figures(self) -> list[forms.BoundField]:
        return [each for each in self if isinstance(each.field, CountField)]

    def subject(self) -> list[forms.BoundField]:
        return [each for each in self if each.name not in RateForm.base_fields]

    def texts(self) -> list[forms.BoundField]:
        return [self[name] for name in ("endpoints", "callers", "reason") if name in self.fields]

    def clean_endpoints(self) -> list[EndpointLimit]:
        example, endpoints = "GET /export/* 5/minute 100/day", []
        for number, subject, rate in _rated_lines(self.cleaned_data["endpoints"], example):
            method, _, path = " ".join(subject.split()).rpartition(" ")
            try:
                endpoints.append(msgspec.convert({"method": method or None, "path": path, **rate}, EndpointLimit))
            except msgspec.ValidationError:
                raise forms.ValidationError(f"Line {number}: write it like {example}, with no query") from None
        return endpoints

    def clean_callers(self) -> dict[str, Any]:
        return {name: rate for _, name, rate in _rated_lines(self.cleaned_data["callers"], "10.0.0.7 1,000/minute")}

    def clean(self) -> None:
        if not self.errors:
            stated = {name: self.cleaned_data[name] for name in self._document.__struct_fields__}
            try:
                self.limits = msgspec.convert(stated, self._document)
            except msgspec.ValidationError as error:
                self.add_error("callers" if "$.callers" in str(error) else "endpoints", str(error).split(" - at ")[0])


class LimitForm(RateForm):
    name = forms.CharField(max_length=MAX_ID_LENGTH)
    tenant = forms.ModelChoiceField(Tenant.objects.none(), to_field_name="name", empty_label="Each tenant")

    def __init__(self, user: Visitor, scope: str, data: Any, limits: Rate, **initial: Any) -> None:
        super().__init__(scope, data, limits, **initial)
        self._scope = scope
        name, tenant = self.fields["name"], self.fields["tenant"]
        assert isinstance(tenant, forms.ModelChoiceField)
        tenant.queryset = visible(user, Tenant.objects.order_by("name"), "pk")
        if scope == Scope.SERVICE:
            name.label, name.help_text = "Service", "As named to the middleware."
        else:
            name.label, name.help_text = "Host", "Or *.example.com, or * for every host."
        if scope == Scope.SHARED:
            del self.fields["tenant"]
        elif scope == Scope.HOST and tenant_ids(user) is None:
            tenant.required = False
        else:
            tenant.empty_label = None

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        try:
            return name if self._scope == Scope.SERVICE else host_pattern(name)
        except Refused as error:
            raise forms.ValidationError(error.detail) from None


class KeyLimitForm(RateForm):
    key = forms.ModelChoiceField(ApiKey.objects.filter(revoked_ms=None).order_by("-id"), empty_label=None)

    def __init__(self, data: Any, limits: Rate, **initial: Any) -> None:
        super().__init__(Scope.KEY, data, limits, **initial)
        self.fields["key"].label_from_instance = key_in_words  # type: ignore[attr-defined]


def key_in_words(key: ApiKey) -> str:
    return f"{key.name or key.role} ({key.prefix}…)"
