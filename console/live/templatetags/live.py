from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.live import regions

register = template.Library()


@register.simple_tag(takes_context=True)
def live(context: template.Context, name: str, query: str = "", later: bool = False) -> SafeString:
    """Draw a region and keep it current. With `later`, the page goes out first and the socket fills the region in."""
    address = f"{name}?{query}"
    html = "" if later else regions.render(address, context["request"].user)
    return format_html('<div class="live" data-live="{}">{}</div>', address, html)
