"""Turn any description into Brian2 objects, and run them. Nothing here knows a model."""
