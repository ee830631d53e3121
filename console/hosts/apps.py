from django.apps import AppConfig


class HostsPagesConfig(AppConfig):
    name = "console.hosts"
    label = "console_hosts"
