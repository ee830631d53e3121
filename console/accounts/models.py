from functools import cached_property
from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower


class Role(models.TextChoices):
    ADMIN = "admin"
    OPERATOR = "operator"
    FINANCE = "finance"
    VIEWER = "viewer"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)


class User(AbstractBaseUser):
    username = models.CharField("name", max_length=150, unique=True)
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    tenants = models.ManyToManyField("ledger.Tenant", blank=True, related_name="+")
    # Keeps a user bound when the last of their tenants is deleted, where an empty list would open everything.
    bound = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    # The single sign-on provider's issuer and subject, fixed at the first sign-in.
    sso_identity = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="user_name_any_case", violation_error_message="That name is taken."
            ),
            models.UniqueConstraint(
                fields=["sso_identity"], condition=~models.Q(sso_identity=""), name="user_sso_identity"
            ),
        ]

    @cached_property
    def tenant_ids(self) -> frozenset[int] | None:
        """The tenants that this user is bound to, or None for one who sees them all."""
        ids = frozenset(self.tenants.values_list("pk", flat=True))
        return ids if ids or self.bound else None


class SignInLink(models.Model):
    """Lets its holder set a password, once. With no user, it makes a new admin."""

    token_hash = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, null=True, on_delete=models.CASCADE, related_name="links")
    expires_at = models.DateTimeField()


class SignInAttempt(models.Model):
    """A password attempt that has not succeeded. Kept in the database so that throttling outlives Redis."""

    name_hash = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)
