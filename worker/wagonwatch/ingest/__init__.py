"""The bridge: other systems' messages become Wagonwatch's events, as `sources.toml` declares.

`formats` turns bytes into a document, `mapping` turns a document into events, and `translator` joins the
two. `live` feeds it from topics and HTTP, `trial` from one file, and `history` from old messages.
"""
