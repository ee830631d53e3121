from celery import shared_task
from django.core.management import call_command

SCHEDULE = {"console.accounts.tasks.forget_expired_sign_ins": 3600.0}


@shared_task
def forget_expired_sign_ins() -> None:
    call_command("clearsessions")
