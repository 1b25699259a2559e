"""The database: one schema and one text per query, for SQLite and PostgreSQL."""
