from django.apps import AppConfig


class HostsPagesConfig(AppConfig):
    name = "console.hosts"
    label = "hosts_pages"
