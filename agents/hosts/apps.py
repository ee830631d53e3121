from django.apps import AppConfig


class HostsConfig(AppConfig):
    name = "agents.hosts"
