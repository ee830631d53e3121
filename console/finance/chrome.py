from console.accounts.access import Can
from console.ui.shell import NavEntry

NAV = [
    NavEntry("Spend", "spend", "wallet", "Money", 10, Can.VIEW_SPEND),
    NavEntry("Statements", "statements", "file-text", "Money", 20, Can.VIEW_SPEND),
    NavEntry("Prices", "prices", "tag", "Money", 30, Can.VIEW_SPEND, everywhere=True),
    NavEntry("Reconciliation", "reconciliation", "circle-check", "Money", 40, Can.VIEW_SPEND, everywhere=True),
]
