"""From a pattern to a reviewed instruction: draft, scope, review state and replay. Internal."""
