"""Fitting the shipped edit classifier from public sets. `benchmarks/fit_classifier.py` runs it."""
