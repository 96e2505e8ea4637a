"""What a person asks for: report, publish, review, close, audit, export.

The CLI and the web call these and hold no rules of their own. May import `ledger` and below.
"""
