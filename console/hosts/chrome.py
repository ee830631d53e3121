from console.accounts.access import Can
from console.ui.shell import NavEntry

NAV = [NavEntry("Hosts", "hosts", icon="globe", section="Govern", order=20, needs=Can.VIEW_SESSIONS)]
