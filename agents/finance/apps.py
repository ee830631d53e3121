from django.apps import AppConfig


class FinanceConfig(AppConfig):
    name = "agents.finance"
    label = "agents_finance"
