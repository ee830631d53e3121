from django.apps import AppConfig


class PricingConfig(AppConfig):
    name = "ledger.pricing"
    default_auto_field = "django.db.models.BigAutoField"
