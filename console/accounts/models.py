from functools import cached_property
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin"
    OPERATOR = "operator"
    FINANCE = "finance"
    VIEWER = "viewer"


def fold(name: str) -> str:
    """Names are compared in Python, since the two databases disagree on the case of letters outside ASCII."""
    return User.normalize_username(name).strip().casefold()


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(folded_name=fold(username or ""))


class User(AbstractBaseUser):
    username = models.CharField(
        "name",
        max_length=150,
        unique=True,
        validators=[RegexValidator(r"^[^\x00-\x1f\x7f\ud800-\udfff]+\Z", "A name is one line of text.")],
        error_messages={"unique": "That name is taken."},
    )
    folded_name = models.TextField(unique=True, editable=False)
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    tenants = models.ManyToManyField("ledger.Tenant", blank=True, related_name="+")
    # Keeps a user bound when the last of their tenants is deleted, where an empty list would open everything.
    bound = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    # The single sign-on provider's issuer and subject, fixed at the first sign-in.
    sso_identity = models.TextField(blank=True)
    # Raised when the user is disabled, so that enabling them again does not revive their old sessions.
    session_epoch = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["sso_identity"], condition=~models.Q(sso_identity=""), name="user_sso_identity"
            ),
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.folded_name = fold(self.username)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        super().clean()
        if self.username.isprintable() and User.objects.filter(folded_name=fold(self.username)).exclude(pk=self.pk):
            raise ValidationError({"username": "That name is taken."})

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}:{self.session_epoch}"

    @cached_property
    def tenant_ids(self) -> frozenset[int] | None:
        """The tenants that this user is bound to, or None for one who sees them all."""
        ids = frozenset(tenant.pk for tenant in self.tenants.all())
        return ids if ids or self.bound else None


class SignInLink(models.Model):
    """Lets its holder set a password, once. With no user, it makes a new admin."""

    token_hash = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, null=True, on_delete=models.CASCADE, related_name="links")
    # Printed at start, and good only while there is no admin.
    first_admin = models.BooleanField(default=False)
    # False only for the demo's link, which signs its holder straight in.
    sets_password = models.BooleanField(default=True)
    expires_at = models.DateTimeField()


class SignInAttempt(models.Model):
    """A password attempt that has not succeeded. Kept in the database so that throttling outlives Redis."""

    name_hash = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)
