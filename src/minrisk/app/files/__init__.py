"""Tables and cost files: from bytes to typed columns, and back."""
