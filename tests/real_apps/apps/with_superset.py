"""Superset 6.1, with three dashboards."""

import os
from pathlib import Path

from flask_jwt_extended import create_access_token, get_jwt_identity, verify_jwt_in_request
from watching import DATA, PASSWORD, watch

from mcpflask import MCP, Identity

(DATA / "config.py").write_text(
    f"SECRET_KEY = {PASSWORD * 3!r}\n"
    f"SQLALCHEMY_DATABASE_URI = 'sqlite:///{DATA}/app.db?check_same_thread=false'\n"
    "CELERY_CONFIG = None\n"
    "RATELIMIT_ENABLED = False\n"
)
os.environ.update(SUPERSET_HOME=str(DATA), SUPERSET_CONFIG_PATH=str(DATA / "config.py"))


def make_app():
    from flask_migrate import upgrade
    from superset.app import create_app

    is_new = not Path(DATA, "app.db").exists()
    app = create_app()
    app.instance_path = str(DATA)
    from superset import appbuilder, db
    from superset.models.dashboard import Dashboard

    with app.app_context():
        if is_new:
            upgrade()
            appbuilder.add_permissions(update_perms=True)
            appbuilder.sm.sync_role_definitions()
            for name, role in (("ada", "Admin"), ("bob", "Gamma")):
                role = appbuilder.sm.find_role(role)
                appbuilder.sm.add_user(name, name, name, f"{name}@example.org", role, PASSWORD)
            titles = ("R&D + QA 100%", "R&D", "Sales")
            db.session.add_all(Dashboard(dashboard_title=title) for title in titles)
            db.session.commit()
        owner, other = (create_access_token(id, expires_delta=False) for id in "12")
    watch(app, owner=owner, other=other)
    return app


app = make_app()

# The hand-over.
mcp = MCP(app, name="superset")


@mcp.authenticate
def caller(token):
    verify_jwt_in_request()
    return Identity(get_jwt_identity())


mcp.expose_all("/api/v1/*", writes=True)
