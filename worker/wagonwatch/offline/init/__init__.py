"""Drafting `fleet.toml` from a fleet's files.

`write.py` runs the steps: `survey.py` finds the exports, `mapping.py` and `order_mapping.py` guess how to
read them, and the `*_features.py` modules propose features for the events that they give.
"""
