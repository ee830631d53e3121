from django.urls import path

from console.policies import editor, pages, shared_rules, trial_pages

# An agent's name is any text, so it travels in the query string.
urlpatterns = [
    path("policies/", pages.index, name="policies"),
    path("policies/edit/", editor.edit, name="policy"),
    path("policies/history/", pages.versions, name="policy-history"),
    path("policies/overrides/", pages.overrides, name="policy-overrides"),
    path("policies/restore/", pages.restore, name="policy-restore"),
    path("policies/alert-rules/", shared_rules.edit, name="shared-rules"),
    path("policies/trials/<int:pk>/", trial_pages.show, name="policy-trial"),
]
