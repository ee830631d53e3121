from console.accounts.access import Can
from console.ui.shell import NavEntry

NAV = [NavEntry("Policies", "policies", "shield", section="Govern", order=10, needs=Can.VIEW_SESSIONS)]
