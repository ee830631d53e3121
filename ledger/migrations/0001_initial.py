import django.db.models.deletion
from django.db import migrations, models

import ledger.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("daily_cap_nanos", models.BigIntegerField(null=True)),
                ("monthly_cap_nanos", models.BigIntegerField(null=True)),
                ("pool_cap_nanos", models.BigIntegerField(default=200000000000)),
            ],
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("timezone", models.TextField(default="UTC")),
                ("daily_cap_nanos", models.BigIntegerField(default=20000000000)),
                ("monthly_cap_nanos", models.BigIntegerField(null=True)),
                ("raise_nanos", models.BigIntegerField(default=0)),
                ("raise_until_ms", models.BigIntegerField(default=0)),
                ("set_up", models.BooleanField(default=False)),
                ("created_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
            ],
        ),
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.BigIntegerField()),
                ("period", models.TextField()),
                ("spent_nanos", models.BigIntegerField(default=0)),
                ("held_nanos", models.BigIntegerField(default=0)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("period", "account"), name="counter_per_period")],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
                ("actor", models.TextField()),
                ("action", models.TextField()),
                ("target", models.TextField()),
                ("session_id", models.BigIntegerField(db_index=True, null=True)),
                ("reason", models.TextField(default="")),
                ("before", models.JSONField(default=dict)),
                ("after", models.JSONField(default=dict)),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hour_ms", models.BigIntegerField()),
                ("key", models.BigIntegerField()),
                ("day", models.TextField()),
                ("agent", models.TextField()),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                ("provider", models.TextField()),
                ("labels", models.TextField()),
                (
                    "basis",
                    models.TextField(
                        choices=[("reported", "Reported"), ("estimated", "Estimated"), ("fallback", "Fallback price")]
                    ),
                ),
                ("calls", models.BigIntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost_nanos", models.BigIntegerField(default=0)),
                ("fruitless_calls", models.BigIntegerField(default=0)),
                ("fruitless_nanos", models.BigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["hour_ms"], name="rollup_by_hour")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "hour_ms", "key"), name="rollup_per_hour")],
            },
        ),
    ]
