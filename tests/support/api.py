from normwatch.core.words import Scope
from normwatch.service import projects, tokens

BASE = "/api/v1/projects/p"


def bearer(database, project="p", scope=Scope.WRITE, **more):
    """The header of a new token, named "ci"."""
    with database.writing() as session:
        secret = tokens.create(session, projects.get_or_create(session, project), "ci", scope, **more)
    return {"Authorization": f"Bearer {secret}"}
