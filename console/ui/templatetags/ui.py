"""The design system's tags and filters: `{% load ui %}`. docs/design-system.md shows each in use."""

from functools import cache
from typing import Any

from django import template
from django.forms import BaseForm, BoundField
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.ui import charts, shell, words
from ledger import clock
from ledger.money import in_words

register = template.Library()

NOTHING = "–"
NEAR_PERCENT = 80
TONE_ICONS = {"good": "circle-check", "warn": "triangle-alert", "bad": "circle-alert", "info": "info"}
STATES = {
    "running": ("good", "play"),
    "paused": ("warn", "pause"),
    "stopped": ("bad", "octagon-x"),
    "killed": ("neutral", "ban"),
    "finished": ("neutral", "check"),
}


@register.filter
def money(nanos: int | None) -> str:
    return in_words(round(nanos)) if isinstance(nanos, int | float) else NOTHING


@register.filter
def number(value: int | None) -> str:
    return f"{value:,}" if isinstance(value, int) else NOTHING


@register.filter
def compact(value: float | None) -> str:
    return words.compact(value) if isinstance(value, int | float) else NOTHING


@register.filter
def duration(span_ms: int | None) -> str:
    return words.duration(span_ms) if isinstance(span_ms, int) else NOTHING


register.filter(words.counted)


@register.filter
def when(at: Any, style: str = "datetime") -> str:
    """Milliseconds or a datetime. The browser rewrites it for its zone, so one rendering serves every viewer."""
    if not at:
        return NOTHING
    iso = clock.to_iso(at if isinstance(at, int) else clock.to_ms(at))
    return format_html('<time datetime="{}" data-style="{}">{} {} UTC</time>', iso, style, iso[:10], iso[11:16])


@register.filter
def ago(at: Any) -> str:
    return when(at, "relative")


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("vendor/icons.svg"), name
    )


@register.simple_tag
def badge(text: str, tone: str = "neutral", icon_name: str = "") -> SafeString:
    name = icon_name or TONE_ICONS.get(tone)
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(name) if name else "", text)


@register.simple_tag
@cache
def state_badge(state: str) -> SafeString:
    return badge(state.capitalize(), *STATES[state])


@register.simple_tag
def meter(used: float, limit: float | None, held: float = 0, label: str = "Used") -> SafeString:
    """A bar alone: solid for what is used, pale for what is held."""
    if limit is None:
        return SafeString("")
    used_percent = min(100, used * 100 / limit) if limit else 100
    held_percent = min(100 - used_percent, held * 100 / limit) if limit else 0
    return format_html(
        '<svg class="meter {}" role="img" aria-label="{}: {}%"><rect class="used" width="{}%" height="100%"/>'
        '<rect class="held" x="{}%" width="{}%" height="100%"/></svg>',
        "bad" if used_percent >= 100 else "warn" if used_percent + held_percent >= NEAR_PERCENT else "",
        label,
        int(used_percent),
        *(f"{percent:.1f}" for percent in (used_percent, used_percent, held_percent)),
    )


@register.inclusion_tag("parts/gauge.html")
def gauge(label: str, used: int, limit: int | None, held: int = 0, unit: str = "", hint: str = "") -> dict[str, Any]:
    show = {"money": money, "compact": compact}.get(unit, number)
    return {
        "label": label,
        "used": show(used),
        "limit": None if limit is None else show(limit),
        "held": show(held) if held else "",
        "meter": meter(used, limit, held, label),
        "hint": hint,
    }


@register.inclusion_tag("parts/stat.html")
def stat(label: str, value: Any, hint: str = "", tone: str = "", href: str = "") -> dict[str, Any]:
    return {"label": label, "value": value, "hint": hint, "tone": tone, "icon": TONE_ICONS.get(tone), "href": href}


@register.inclusion_tag("parts/chart.html")
def chart(data: charts.Chart) -> dict[str, Any]:
    return charts.layout(data)


@register.inclusion_tag("parts/field.html")
def field(bound: BoundField) -> dict[str, Any]:
    return {"field": bound}


@register.inclusion_tag("parts/fields.html")
def fields(form: BaseForm) -> dict[str, Any]:
    return {"form": form}


@register.inclusion_tag("parts/pagination.html", takes_context=True)
def pagination(context: template.Context, page: Any) -> dict[str, Any]:
    return {"page": page, "query": context["request"].GET}


@register.simple_block_tag
def notice(content: str, tone: str = "info") -> SafeString:
    return format_html('<div class="notice {}">{}<div>{}</div></div>', tone, icon(TONE_ICONS[tone]), content)


@register.simple_block_tag
def empty(content: str, title: str, icon_name: str = "circle-dashed") -> SafeString:
    return format_html('<div class="empty">{}<strong>{}</strong><div>{}</div></div>', icon(icon_name), title, content)


@register.simple_block_tag
def dialog(content: str, title: str) -> SafeString:
    return format_html(
        '<header><h2 id="dialog-title">{}</h2>'
        '<button type="button" class="button quiet square" data-close aria-label="Close">{}</button></header>{}',
        title,
        icon("x"),
        content,
    )


@register.simple_tag
def copyable(text: str, label: str = "Copy") -> SafeString:
    return format_html(
        '<div class="copyable"><pre tabindex="0">{}</pre>'
        '<button type="button" class="button small" data-copy>{}{}</button></div>',
        text,
        icon("copy"),
        label,
    )


register.simple_tag(shell.navigation, name="navigation")
register.simple_tag(shell.banners, name="banners")
