from console.accounts.access import Can
from console.ui.shell import NavEntry

NAV = [
    NavEntry("People", "accounts:people", "users", section="Settings", order=10, needs=Can.ADMINISTER, everywhere=True),
    NavEntry("API keys", "accounts:keys", "key-round", section="Settings", order=20, needs=Can.ADMINISTER),
]
