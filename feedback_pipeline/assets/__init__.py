"""Dagster assets and their checks, one file per stage. The logic is in the packages they call."""

import warnings

import dagster as dg

for category in (dg.BetaWarning, dg.PreviewWarning):  # Dagster's version is pinned, and the tests cover these features
    warnings.filterwarnings("ignore", category=category, module=r"feedback_pipeline\.")
