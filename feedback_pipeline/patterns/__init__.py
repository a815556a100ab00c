"""The weekly table of patterns: their ids, trends, wording and proposed fixes. Internal."""
