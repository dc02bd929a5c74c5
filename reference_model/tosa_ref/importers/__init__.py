"""Models of other frameworks, converted to TOSA. Each needs the extra of its name."""
