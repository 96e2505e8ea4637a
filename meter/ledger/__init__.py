"""Tables, transactions, settling and queries on SQLite and PostgreSQL, and the spool.

The only place with SQL. May import `billing`, `pricing` and `protocol`.
"""
