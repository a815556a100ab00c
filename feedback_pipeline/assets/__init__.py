"""Dagster assets and their checks, one file per stage. The logic is in the packages they call."""
