"""Bills in other systems' terms: Stripe drafts, FOCUS rows and CloudEvents.

May import the ledger and what is below it. Only `stripe_api` imports the stripe library.
"""
