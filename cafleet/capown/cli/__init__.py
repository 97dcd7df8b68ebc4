"""The `capown` command."""
