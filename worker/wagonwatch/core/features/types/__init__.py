"""The feature types. Each is a compiled function, which gives its value, and a class, which gives its keys.

A new one is listed in `catalogue.py`, and worded in each file of `alerts/locales`.
"""
