"""From bytes to observations, from observations to verdicts, from units to invoices.

Pure functions with no I/O. May import `pricing` and `protocol`.
"""
