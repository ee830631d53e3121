from django.urls import path, re_path

from console.finance import caps, corrections, imports, prices, reconciliation, spend, statements

_MONTH = r"(?P<month>2[01][0-9]{2}-(?:0[1-9]|1[0-2]))"
_STATEMENT = rf"^statements/{_MONTH}/(?P<pk>[0-9]+)/"
_PROVIDER = r"^reconciliation/(?P<provider>openai|anthropic)/"

urlpatterns = [
    path("spend/", spend.overview, name="spend"),
    path("spend/export/", spend.export, name="spend-export"),
    path("spend/caps/", caps.edit_installation, name="installation-caps"),
    path("spend/import/", imports.upload, {"what": "tenants"}, name="import-tenants"),
    path("spend/tenants/new/", caps.add_tenant, name="add-tenant"),
    path("spend/tenants/<int:pk>/", spend.one_tenant, name="tenant-spend"),
    path("spend/tenants/<int:pk>/export/", spend.export, name="tenant-export"),
    path("spend/tenants/<int:pk>/caps/", caps.edit_tenant, name="tenant-caps"),
    path("spend/tenants/<int:pk>/raise/", caps.raise_tenant, name="tenant-raise"),
    path("spend/tenants/<int:pk>/raise/end/", caps.end_raise, name="tenant-raise-end"),
    path("statements/", statements.overview, name="statements"),
    re_path(rf"^statements/{_MONTH}/close/$", statements.close_all, name="statements-close"),
    re_path(rf"^statements/{_MONTH}/export/$", statements.export_totals, name="statements-export"),
    re_path(rf"{_STATEMENT}$", statements.one, name="statement"),
    re_path(rf"{_STATEMENT}close/$", statements.close, name="statement-close"),
    re_path(rf"{_STATEMENT}export/$", statements.export, name="statement-export"),
    path("prices/", prices.overview, name="prices"),
    path("prices/list/", prices.list_prices, name="list-prices"),
    path("prices/list/refresh/", prices.refresh, name="list-prices-refresh"),
    path("prices/list/restore/", prices.restore, name="list-prices-restore"),
    path("prices/new/", prices.edit, name="price-add"),
    path("prices/<int:pk>/", prices.edit, name="price-edit"),
    path("prices/<int:pk>/remove/", prices.remove, name="price-remove"),
    path("prices/import/", imports.upload, {"what": "prices"}, name="import-prices"),
    path("prices/corrections/", corrections.overview, name="corrections"),
    path("prices/corrections/<int:pk>/", corrections.one, name="correction"),
    path("prices/corrections/<int:pk>/book/", corrections.book, name="correction-book"),
    path("reconciliation/", reconciliation.overview, name="reconciliation"),
    re_path(rf"{_PROVIDER}key/$", reconciliation.connect, name="provider-connect"),
    re_path(rf"{_PROVIDER}forget/$", reconciliation.disconnect, name="provider-disconnect"),
    re_path(rf"{_PROVIDER}pull/$", reconciliation.pull, name="provider-pull"),
]
