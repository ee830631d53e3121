from django.urls import path

from console.fleet import controls, export, orders, roster, session, views

urlpatterns = [
    path("", views.fleet, name="fleet"),
    path("repeats/", views.repeats, name="repeats"),
    path("connect/", views.connect, name="connect"),
    path("connect/key/", views.first_key, name="first-key"),
    path("agents/", roster.index, name="agents"),
    path("sessions/<int:pk>/", session.page, name="session"),
    path("sessions/<int:pk>/steps/", session.steps, name="steps"),
    path("sessions/<int:pk>/steps/<int:seq>/", session.step, name="step"),
    path("sessions/<int:pk>/export/", export.download, name="session-export"),
    *(
        path(f"sessions/{name}/", controls.control, {"action": name}, name=f"sessions-{name}")
        for name in controls.FORMS
    ),
    path("orders/", orders.index, name="orders"),
    path("orders/new/", orders.place, name="place-order"),
    path("orders/<int:pk>/lift/", orders.lift, name="lift-order"),
]
