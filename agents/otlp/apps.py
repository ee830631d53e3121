from django.apps import AppConfig


class OtlpConfig(AppConfig):
    name = "agents.otlp"
