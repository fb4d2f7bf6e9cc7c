"""Looking after the store: what it holds, freeing space, and removing what it has of given subjects."""
