"""LightGBM's trees: reading them, scoring with them, and exact TreeSHAP."""
