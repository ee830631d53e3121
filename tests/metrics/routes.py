from tests.support.routes import Route

ROUTES = [Route("metrics", "key:admin key:metrics", everywhere=True)]
