"""Monthly statements, which never change once they are closed."""
