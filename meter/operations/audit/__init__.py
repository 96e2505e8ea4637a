"""Proving the ledger against its own observations: verdicts, totals and closed invoices."""
