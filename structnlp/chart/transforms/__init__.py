"""Functions from programs to programs. None of them knows a structure or a back end."""
