"""The tosa-ref command line."""
