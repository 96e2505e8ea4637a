"""How observations get in: the tap, the importer, and the daemon that runs them.

May import `operations` and below. The API listener's routes are handed in from above.
"""
