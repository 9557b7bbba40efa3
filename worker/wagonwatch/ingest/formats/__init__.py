"""From bytes to a document of dictionaries, lists and values. Each library loads on first use."""
