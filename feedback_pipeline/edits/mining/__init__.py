"""The one answer to “what does the team keep changing?”. docs/patterns.md has the method."""
