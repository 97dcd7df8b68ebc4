"""A team of scripted stand-ins, for `cafleet demo` and the tests."""
