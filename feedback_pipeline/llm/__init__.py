"""Asking the team's language models."""
