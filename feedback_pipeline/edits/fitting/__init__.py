"""Fitting the edit classifier. A weekly run imports nothing from here. Internal."""
