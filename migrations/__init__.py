"""The Alembic environment and revisions, which alone make and change tables."""
