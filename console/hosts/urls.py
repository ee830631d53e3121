from django.urls import path

from console.hosts import limit_pages, pages

urlpatterns = [
    path("hosts/", pages.index, name="hosts"),
    path("hosts/services/", pages.index, {"tab": "services"}, name="services"),
    path("hosts/<int:pk>/", pages.detail, name="host"),
    path("hosts/<int:pk>/release/", pages.release, name="host-release"),
    path("hosts/limits/", limit_pages.index, name="host-limits"),
    path("hosts/limits/edit/", limit_pages.edit, name="host-limit-edit"),
    path("hosts/limits/keys/", limit_pages.edit_key, name="key-limit-edit"),
    path("hosts/limits/<int:pk>/remove/", limit_pages.remove, name="host-limit-remove"),
]
