"""Sample paths of the return."""
