"""Fitting a variant to real shots."""
