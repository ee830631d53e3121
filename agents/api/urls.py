from django.urls import path, re_path

from agents.api import openapi, views

urlpatterns = [
    path("openapi.json", openapi.view, name="openapi"),
    # Ids may hold any character, a slash too, so the view matches the path as it was sent.
    re_path("", views.dispatch, name="api"),
]
