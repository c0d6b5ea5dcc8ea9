"""Storing and judging: models, ingest, baselines, detection, alerts and the REST API."""
