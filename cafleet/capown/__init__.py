"""capown: a client asks a master, which asks the worker that has connected to it."""
