from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import sign_in

app_name = "accounts"
urlpatterns = [
    path("sign-in/", sign_in.SignInView.as_view(), name="sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("welcome/<slug:token>/", sign_in.welcome, name="welcome"),
    path("password/", sign_in.PasswordView.as_view(), name="password"),
]
