"""Looking after the database: backups, restoring and pruning."""
