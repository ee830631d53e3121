from console.accounts.access import Can
from console.ui.shell import NavEntry

NAV = [NavEntry("Audit log", "audit", "scroll-text", "Govern", 40, needs=Can.VIEW_AUDIT)]
