"""Django's settings, all derived from the BRAKELINE_* variables that docs/deploy.md lists."""

from pathlib import Path
from typing import Any

from console import environment

BASE_DIR = Path(__file__).resolve().parent.parent
DATA_DIR = environment.data_dir()
SECRET_KEY = environment.secret_key(DATA_DIR)
DEBUG = False

# Any direct subpackage with an apps.py is an app, so a feature is added without editing this file.
BRAKELINE_APPS = [
    name
    for root in ("ledger", "agents", "console")
    for name in (root, *sorted(f"{root}.{path.parent.name}" for path in (BASE_DIR / root).glob("*/apps.py")))
]
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    *BRAKELINE_APPS,
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "console.middleware.BrowserPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "console.middleware.PageHostMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "console.middleware.ExpectedFailureMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "console.urls"
# The policy editor posts five fields for each of up to 400 rules.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "console.accounts.access.abilities",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
# Where a step's trace id links to, with {trace_id} in its place.
TRACE_URL = environment.trace_url()
TIME_ZONE = "UTC"
USE_I18N = False

# Storage

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
KEEP_PAYLOAD_DAYS = environment.days("BRAKELINE_KEEP_PAYLOAD_DAYS", 30, minimum=1)
# Thirteen months. While a step is kept it can be repriced, and a record that is sent again is not booked twice.
KEEP_STEP_DAYS = environment.days("BRAKELINE_KEEP_STEP_DAYS", 400, minimum=7)
REDIS_URL = environment.redis_url()
# Without Redis, the web process runs the Celery worker and beat in threads of its own.
EMBEDDED = not REDIS_URL

CACHES: dict[str, Any]
CHANNEL_LAYERS: dict[str, Any]
if EMBEDDED:
    CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
    CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
else:
    CACHES = {
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": REDIS_URL,
            "KEY_PREFIX": "brakeline",
            "OPTIONS": {"socket_timeout": 2, "socket_connect_timeout": 2},
        }
    }
    # Pub/sub ignores Redis's database number, so the number goes into the prefix to keep installations apart.
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [REDIS_URL], "prefix": f"brakeline{environment.redis_database_number()}"},
        }
    }

# The address that people use

# These take a key and no cookie. Programs on the private network reach them by any name, and without the proxy.
KEYED_PATHS = r"^(api/|v1/|metrics$)"
_public = environment.public_url()
PUBLIC_URL = f"{_public.scheme}://{_public.netloc.lower()}" if _public else ""
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *environment.words("BRAKELINE_ALLOWED_HOSTS")]
if _public:
    ALLOWED_HOSTS.append(_public.netloc.lower().removesuffix(f":{_public.port}"))
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = PUBLIC_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [KEYED_PATHS]
TRUSTED_PROXIES = environment.words("BRAKELINE_TRUSTED_PROXIES") or ["127.0.0.1", "::1"]

# Signing in

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
SINGLE_SIGN_ON = environment.single_sign_on()
LOGIN_URL = "accounts:sign-in"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
# Browsers share cookies between the ports of one host, where other Django sites use the default names.
SESSION_COOKIE_NAME = "brakeline_session"
CSRF_COOKIE_NAME = "brakeline_csrf"
CSRF_FAILURE_VIEW = "console.errors.stale_form"

LOG_FORMAT = environment.choice("BRAKELINE_LOG_FORMAT", ("text", "json"))
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "console.logs.JsonFormatter"},
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": LOG_FORMAT,
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        # A warning for each 4xx would let any caller fill the disk.
        "django.request": {"level": "ERROR"},
        "django.security": {"level": "CRITICAL"},
        **{
            name: {"level": environment.choice("BRAKELINE_LOG_LEVEL", ("info", "debug", "warning", "error")).upper()}
            for name in ("console", "agents", "ledger")
        },
    },
}
