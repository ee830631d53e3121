from django.urls import path

from console.alerts import destinations, pages

urlpatterns = [
    path("alerts/", pages.index, name="alerts"),
    path("alerts/<int:pk>/", pages.detail, name="alert"),
    path("alerts/<int:pk>/acknowledge/", pages.mark, {"status": "acknowledged"}, name="acknowledge-alert"),
    path("alerts/<int:pk>/resolve/", pages.mark, {"status": "resolved"}, name="resolve-alert"),
    path("alerts/<int:pk>/mute/", pages.mute, name="mute-alert"),
    path("alerts/resolve/", pages.resolve_listed, name="resolve-alerts"),
    path("alerts/mutes/<int:pk>/end/", pages.unmute, name="unmute"),
    path("destinations/", destinations.index, name="destinations"),
    path("destinations/new/", destinations.edit, name="add-destination"),
    path("destinations/<int:pk>/", destinations.edit, name="edit-destination"),
    path("destinations/<int:pk>/test/", destinations.try_out, name="test-destination"),
    path("destinations/<int:pk>/remove/", destinations.remove, name="remove-destination"),
]
