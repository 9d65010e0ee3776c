"""The compiled extension. Importing it registers the operators; it has no members."""
