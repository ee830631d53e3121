from decimal import Decimal

from agents.finance import corrections
from ledger.pricing.overrides import set_price
from ledger.pricing.terms import Terms
from ledger.spend.days import Days
from tests.support.routes import EVERY_ROLE, Route

MONEY = "admin finance"
KEY = "key:admin"
MONTH = "2026-03"


def the_tenant(world):
    return [world.tenant.pk]


def its_statement(world):
    return [MONTH, world.tenant.pk]


def a_price(world):
    return [set_price(Terms(name="own", input_usd=Decimal(1), output_usd=Decimal(1)), "tests").pk]


def a_correction(world):
    return [corrections.start(Days.month(MONTH), "", None, "tests", "why").pk]


def a_provider(world):
    return ["openai"]


def the_month(world):
    return [MONTH]


ROUTES = [
    Route("spend", EVERY_ROLE),
    Route("spend-export", EVERY_ROLE),
    Route("tenant-spend", EVERY_ROLE, args=the_tenant),
    Route("tenant-export", EVERY_ROLE, args=the_tenant),
    Route("tenant-caps", MONEY, "POST", args=the_tenant),
    Route("tenant-raise", MONEY, "POST", args=the_tenant),
    Route("tenant-raise-end", MONEY, "POST", args=the_tenant),
    *(
        Route(name, MONEY, "POST", everywhere=True)
        for name in ("installation-caps", "add-tenant", "import-tenants", "import-prices", "price-add", "corrections")
    ),
    Route("statements", EVERY_ROLE, data=lambda world: {"month": MONTH}),
    Route("statements-export", EVERY_ROLE, args=the_month, shared=True),
    Route("statements-close", MONEY, "POST", args=the_month, shared=True),
    Route("statement", EVERY_ROLE, args=its_statement),
    Route("statement-export", EVERY_ROLE, args=its_statement),
    Route("statement-close", MONEY, "POST", args=its_statement),
    *(Route(name, EVERY_ROLE, everywhere=True) for name in ("prices", "list-prices", "reconciliation")),
    # Asked with GET, it shows who is let in and downloads nothing.
    Route("list-prices-refresh", MONEY, everywhere=True),
    Route("list-prices-restore", MONEY, "POST", everywhere=True),
    Route("correction", MONEY, args=a_correction, everywhere=True),
    Route("correction-book", MONEY, "POST", args=a_correction, everywhere=True),
    Route("price-edit", MONEY, args=a_price, everywhere=True),
    Route("price-remove", MONEY, "POST", args=a_price, everywhere=True),
    *(
        Route(f"provider-{it}", MONEY, "POST", args=a_provider, everywhere=True)
        for it in ("connect", "disconnect", "pull")
    ),
    Route("/api/v1/spend", KEY, args=lambda world: [], data=lambda world: {"tenant": world.tenant.name}),
    Route("/api/v1/statements/{month}", KEY, args=the_month, everywhere=True),
    Route("/api/v1/tenants/{tenant}/statements/{month}", KEY, args=lambda world: [world.tenant.name, MONTH]),
    Route(
        "/api/v1/tenants/{tenant}/statements/{month}/close", KEY, "POST", args=lambda world: [world.tenant.name, MONTH]
    ),
    Route("/api/v1/tenants/{tenant}/raise", KEY, "PUT", args=lambda world: [world.tenant.name]),
    *(Route("/api/v1/installation", KEY, method, everywhere=True) for method in ("GET", "PUT")),
    Route("/api/v1/reconciliation/{provider}", KEY, args=a_provider, everywhere=True),
    *(Route("/api/v1/prices", KEY, method, everywhere=True) for method in ("GET", "POST")),
    Route("/api/v1/prices/{id}", KEY, "DELETE", args=a_price, everywhere=True),
    Route("/api/v1/list-prices", KEY, "PUT", everywhere=True),
    Route("/api/v1/corrections", KEY, "POST", everywhere=True),
    Route("/api/v1/corrections/{id}", KEY, args=a_correction, everywhere=True),
]
