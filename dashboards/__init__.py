"""The pages: routes, templates, figures and static files."""
