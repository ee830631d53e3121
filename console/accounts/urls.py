from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import key_pages, people_pages, sign_in, sso

app_name = "accounts"
urlpatterns = [
    path("sign-in/", sign_in.SignInView.as_view(), name="sign-in"),
    path("sign-in/sso/", sso.start, name="sso"),
    path("sign-in/sso/callback/", sso.callback, name="sso-callback"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("welcome/<slug:token>/", sign_in.welcome, name="welcome"),
    path("password/", sign_in.PasswordView.as_view(), name="password"),
    path("people/", people_pages.index, name="people"),
    path("people/<int:pk>/", people_pages.person, name="person"),
    path("people/<int:pk>/disable/", people_pages.set_active, {"active": False}, name="disable"),
    path("people/<int:pk>/enable/", people_pages.set_active, {"active": True}, name="enable"),
    path("people/<int:pk>/link/", people_pages.new_link, name="link"),
    path("people/<int:pk>/untie/", people_pages.untie, name="untie"),
    path("keys/", key_pages.index, name="keys"),
    path("keys/<int:pk>/rotate/", key_pages.rotate, name="rotate-key"),
    path("keys/<int:pk>/revoke/", key_pages.revoke, name="revoke-key"),
]
