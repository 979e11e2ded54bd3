"""The hooks of our Runner. :mod:`.order` lists those that it adds to a run, in the order in which they are called."""
