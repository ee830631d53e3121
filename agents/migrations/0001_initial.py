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
            name="Backlog",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_ms", models.BigIntegerField()),
                ("session_ids", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(default="")),
                ("role", models.TextField(choices=[("agent", "Agent"), ("admin", "Admin"), ("metrics", "Metrics")])),
                ("prefix", models.TextField()),
                ("sha256", models.TextField(unique=True)),
                ("created_by", models.TextField(default="")),
                ("created_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
                ("last_used_ms", models.BigIntegerField(null=True)),
                ("revoked_ms", models.BigIntegerField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("agent", models.TextField(default="default")),
                ("claimed", models.BooleanField(default=False)),
                ("observed", models.BooleanField(default=False)),
                ("height", models.IntegerField(default=0)),
                ("labels", models.TextField(default="")),
                ("turn", models.IntegerField(default=0)),
                ("created_ms", models.BigIntegerField()),
                ("last_seen_ms", models.BigIntegerField()),
                ("active", models.BooleanField(default=True)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("stopped", "Stopped"),
                            ("killed", "Killed"),
                            ("finished", "Finished"),
                        ],
                        default="running",
                    ),
                ),
                ("layer", models.TextField(default="")),
                ("rule", models.TextField(default="")),
                ("reason", models.TextField(default="")),
                (
                    "own_state",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("stopped", "Stopped"),
                            ("killed", "Killed"),
                            ("finished", "Finished"),
                        ],
                        default="running",
                    ),
                ),
                ("ordered_ms", models.BigIntegerField(default=0)),
                ("order_seen_ms", models.BigIntegerField(default=0)),
                ("note", models.TextField(default="")),
                ("wrap_up", models.TextField(default="")),
                ("max_steps", models.BigIntegerField(null=True)),
                ("max_tokens", models.BigIntegerField(null=True)),
                ("max_cost_nanos", models.BigIntegerField(null=True)),
                ("steps", models.BigIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("held_tokens", models.BigIntegerField(default=0)),
                ("spent_nanos", models.BigIntegerField(default=0)),
                ("held_nanos", models.BigIntegerField(default=0)),
                ("last_seq", models.BigIntegerField(default=0)),
                ("last_name", models.TextField(default="")),
                ("model", models.TextField(default="")),
                ("context_tokens", models.BigIntegerField(default=0)),
                ("open_calls", models.IntegerField(default=0)),
                ("oldest_open_ms", models.BigIntegerField(default=0)),
                ("stall", models.IntegerField(default=0)),
                ("pressure", models.IntegerField(default=0)),
                ("pressure_rule", models.TextField(default="")),
                ("burn_nanos", models.BigIntegerField(default=0)),
                ("steps_pruned", models.BooleanField(default=False)),
                ("packed_memory", models.BinaryField(default=b"")),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="agents.session",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at_ms", models.BigIntegerField(db_index=True)),
                ("after_seq", models.BigIntegerField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("trip", "A breaker stopped or paused the session"),
                            ("refusal", "A call was refused and the session left as it was"),
                            ("shadow", "A breaker would have tripped"),
                            ("order", "An operator or a rule acted"),
                        ]
                    ),
                ),
                ("layer", models.TextField()),
                ("rule", models.TextField()),
                ("message", models.TextField()),
                ("actor", models.TextField(default="")),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
                ("session", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agents.session")),
            ],
        ),
        migrations.CreateModel(
            name="StandingOrder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.TextField(default="")),
                ("label_key", models.TextField(default="")),
                ("label_value", models.TextField(default="")),
                (
                    "action",
                    models.TextField(choices=[("pause", "Pause"), ("kill", "Kill"), ("cap", "Cap"), ("note", "Note")]),
                ),
                ("max_steps", models.BigIntegerField(null=True)),
                ("max_tokens", models.BigIntegerField(null=True)),
                ("max_cost_nanos", models.BigIntegerField(null=True)),
                ("note", models.TextField(default="")),
                ("author", models.TextField()),
                ("reason", models.TextField(default="")),
                ("created_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
                ("lifted_ms", models.BigIntegerField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField()),
                ("key", models.TextField()),
                ("turn", models.IntegerField(default=0)),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                ("provider", models.TextField(default="")),
                ("method", models.TextField(default="")),
                ("path", models.TextField(default="")),
                ("role", models.TextField(default="")),
                ("labels", models.TextField(default="")),
                ("trace_id", models.TextField(default="")),
                ("args", models.TextField(default="")),
                ("digest", models.TextField(default="")),
                ("call_hash", models.BigIntegerField(default=0)),
                ("packed_call", models.BinaryField(default=b"")),
                ("checked", models.BooleanField(default=True)),
                ("layer", models.TextField(default="")),
                ("rule", models.TextField(default="")),
                ("message", models.TextField(default="")),
                ("shadow", models.TextField(default="")),
                ("note", models.TextField(default="")),
                ("max_output_tokens", models.BigIntegerField(null=True)),
                ("started_ms", models.BigIntegerField()),
                ("hour_ms", models.BigIntegerField()),
                ("day", models.TextField()),
                ("pooled", models.BooleanField(default=False)),
                (
                    "phase",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("expired", "Expired"),
                            ("skipped", "Skipped"),
                        ],
                        default="running",
                    ),
                ),
                ("ran", models.BooleanField(default=True)),
                ("result", models.TextField(default="")),
                ("result_digest", models.TextField(default="")),
                ("result_hash", models.BigIntegerField(default=0)),
                ("empty", models.BooleanField(default=False)),
                ("useful", models.BooleanField(null=True)),
                ("error", models.BooleanField(default=False)),
                ("status", models.IntegerField(null=True)),
                ("duration_ms", models.BigIntegerField(null=True)),
                ("stall", models.IntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("cache_write_1h_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("reasoning_tokens", models.BigIntegerField(default=0)),
                ("service_tier", models.TextField(default="")),
                ("cost_nanos", models.BigIntegerField(default=0)),
                ("discount_nanos", models.BigIntegerField(default=0)),
                ("cost_given", models.BooleanField(default=False)),
                (
                    "basis",
                    models.TextField(
                        choices=[("reported", "Reported"), ("estimated", "Estimated"), ("fallback", "Fallback price")],
                        default="estimated",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="agents.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.TextField()),
                ("version", models.IntegerField()),
                ("document", models.JSONField()),
                ("current", models.BooleanField(default=True)),
                ("author", models.TextField()),
                ("comment", models.TextField(default="")),
                ("created_ms", models.BigIntegerField(default=ledger.clock.now_ms)),
                (
                    "tenant",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["agent", "version"], name="policy_history")],
            },
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(condition=models.Q(("active", True)), fields=["id"], name="session_active"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["parent"], name="session_children"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["agent", "id"], name="session_by_agent"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["tenant", "id"], name="session_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["created_ms"], name="session_by_start"),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(fields=("tenant", "key"), name="session_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("session", "key"), name="step_per_key"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("session", "seq"), name="step_per_seq"),
        ),
    ]
