"""Recurring mistakes: embed each change, and cluster. Internal."""
