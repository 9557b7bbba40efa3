"""What `fleet.toml` can say."""
