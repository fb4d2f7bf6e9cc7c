"""What `vestige build` makes. A module has `add_arguments(parser)`, and `build(options)` that says what it made."""
