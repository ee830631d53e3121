from django.db import models


class Bookmark(models.Model):
    """How far one walk through the steps has come. It spares the gate an index on their age."""

    walk = models.TextField(unique=True)
    step_id = models.BigIntegerField(default=0)
    began_ms = models.BigIntegerField(default=0)
