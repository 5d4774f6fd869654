"""Superset 6.1, with one of its views as a task."""

from with_superset import app, mcp

__all__ = ["app"]

mcp.expose("DashboardRestApi.get_list", name="slow_dashboards", task=True)
