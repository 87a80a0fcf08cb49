"""Recipes, downloads from the Climate Data Store, and resumable runs."""
