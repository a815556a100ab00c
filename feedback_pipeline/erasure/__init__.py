"""Forgetting a person: finding what they left, and removing it from every store. Internal."""
