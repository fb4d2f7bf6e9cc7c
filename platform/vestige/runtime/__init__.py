"""Takes work from the store, or has it done: on Ray, or in this process."""
