from django.apps import AppConfig


class WatchConfig(AppConfig):
    name = "agents.watch"

    def ready(self) -> None:
        from agents.evaluation import sessions_evaluated
        from agents.watch.sessions import watch_sessions

        sessions_evaluated.connect(watch_sessions)
