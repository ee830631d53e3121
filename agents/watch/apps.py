from django.apps import AppConfig


class WatchConfig(AppConfig):
    name = "agents.watch"
