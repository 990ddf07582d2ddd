"""Audits: fill a user's prompts with people from each group, and compare what a model makes of them."""
