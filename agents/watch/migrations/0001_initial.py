import uuid

import django.db.models.deletion
from django.db import migrations, models

import ledger.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="GateCount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("total", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="History",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until_ms", models.BigIntegerField()),
                ("packed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("event_id", models.BigIntegerField(default=0)),
                ("missing", models.JSONField(default=list)),
                ("read_ms", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_ms", models.BigIntegerField(db_index=True)),
                ("packed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cause", models.TextField(blank=True, null=True, unique=True)),
                (
                    "rule",
                    models.TextField(
                        choices=[
                            ("trip", "Breaker tripped"),
                            ("unstopped", "Trip that stopped nothing"),
                            ("near_limit", "Near a limit"),
                            ("cap", "Spending cap"),
                            ("host", "Daily requests to a host"),
                            ("refusal", "Calls refused"),
                            ("steps", "Step threshold"),
                            ("tokens", "Token threshold"),
                            ("cost", "Dollar threshold"),
                            ("failures", "Failures"),
                            ("silence", "Silence"),
                            ("cadence", "Machine-regular pace"),
                            ("context", "Context"),
                            ("spend_surge", "Spend surge"),
                            ("token_surge", "Tokens per call"),
                            ("unpriced", "Unpriced model"),
                            ("provider_gap", "Spend missing from the ledger"),
                        ]
                    ),
                ),
                ("severity", models.IntegerField(choices=[(1, "Info"), (2, "Warning"), (3, "Critical")])),
                ("agent", models.TextField(default="")),
                ("session_id", models.BigIntegerField(db_index=True, null=True)),
                ("session_key", models.TextField(default="")),
                ("title", models.TextField()),
                ("detail", models.TextField()),
                ("nanos", models.BigIntegerField(default=0)),
                ("stake", models.TextField(default="")),
                ("action", models.TextField(default="notify")),
                ("outcome", models.TextField(default="")),
                ("raised_ms", models.BigIntegerField()),
                ("seen_ms", models.BigIntegerField()),
                ("routed", models.BooleanField(default=False)),
                ("muted", models.BooleanField(default=False)),
                (
                    "status",
                    models.TextField(
                        choices=[("open", "Open"), ("acknowledged", "Acknowledged"), ("resolved", "Resolved")],
                        default="open",
                    ),
                ),
                ("handled_by", models.TextField(default="")),
                ("handled_ms", models.BigIntegerField(null=True)),
                ("newly_resolved", models.BooleanField(default=False)),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("service", models.TextField()),
                ("sealed_url", models.TextField()),
                ("sealed_secret", models.TextField(default="")),
                (
                    "min_severity",
                    models.IntegerField(choices=[(1, "Info"), (2, "Warning"), (3, "Critical")], default=2),
                ),
                ("wants_resolutions", models.BooleanField(default=True)),
                (
                    "ending",
                    models.TextField(
                        choices=[("message", "Message"), ("incident", "Incident"), ("none", "None")], default="message"
                    ),
                ),
                ("console_url", models.TextField(default="")),
                ("passed_test_ms", models.BigIntegerField(null=True)),
                ("delivered_ms", models.BigIntegerField(null=True)),
                ("error", models.TextField(default="")),
                ("leased_until_ms", models.BigIntegerField(default=0)),
                ("tenants", models.ManyToManyField(blank=True, to="ledger.tenant")),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("severity", models.IntegerField(choices=[(1, "Info"), (2, "Warning"), (3, "Critical")])),
                ("digest", models.BooleanField(default=False)),
                ("resolution", models.BooleanField(default=False)),
                ("payload", models.JSONField()),
                ("created_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
                (
                    "state",
                    models.TextField(
                        choices=[("pending", "Pending"), ("sent", "Sent"), ("failed", "Failed")], default="pending"
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("next_try_ms", models.BigIntegerField()),
                ("error", models.TextField(default="")),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="watch.destination"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Intervention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("session_id", models.BigIntegerField()),
                ("alert", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="watch.alert")),
            ],
        ),
        migrations.CreateModel(
            name="Mute",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "rule",
                    models.TextField(
                        choices=[
                            ("trip", "Breaker tripped"),
                            ("unstopped", "Trip that stopped nothing"),
                            ("near_limit", "Near a limit"),
                            ("cap", "Spending cap"),
                            ("host", "Daily requests to a host"),
                            ("refusal", "Calls refused"),
                            ("steps", "Step threshold"),
                            ("tokens", "Token threshold"),
                            ("cost", "Dollar threshold"),
                            ("failures", "Failures"),
                            ("silence", "Silence"),
                            ("cadence", "Machine-regular pace"),
                            ("context", "Context"),
                            ("spend_surge", "Spend surge"),
                            ("token_surge", "Tokens per call"),
                            ("unpriced", "Unpriced model"),
                            ("provider_gap", "Spend missing from the ledger"),
                        ]
                    ),
                ),
                ("agent", models.TextField(default="")),
                ("severity", models.IntegerField(choices=[(1, "Info"), (2, "Warning"), (3, "Critical")])),
                ("until_ms", models.BigIntegerField()),
                ("author", models.TextField()),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owed_resolution", models.BooleanField(default=False)),
                ("alert", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="watch.alert")),
                (
                    "delivery",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="watch.delivery"),
                ),
                ("destination", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="watch.destination")),
                (
                    "resolution",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="watch.delivery"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SharedRules",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("document", models.JSONField()),
                (
                    "tenant",
                    models.OneToOneField(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("routed", False)), fields=["id"], name="alert_unrouted"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("newly_resolved", True)), fields=["id"], name="alert_newly_resolved"
            ),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("cause__isnull", False)), fields=["rule"], name="alert_standing"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["status", "severity", "id"], name="alert_by_status"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["destination", "created_ms"], name="delivery_by_time"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["next_try_ms"], name="delivery_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(condition=models.Q(("delivery", None)), fields=["destination"], name="notice_waiting"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("owed_resolution", True)), fields=["destination"], name="notice_owed_resolution"
            ),
        ),
    ]
