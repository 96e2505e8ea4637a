"""Undoing what spreadsheets do to a CSV file: its encoding, its cells, its dates and amounts.
`operations.customer_file` makes customers of the result.
May import `meter.errors` and `meter.pricing`, and never touches the ledger.
"""
