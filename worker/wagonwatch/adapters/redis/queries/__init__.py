"""Reading the live state, for commands and the dashboard."""
