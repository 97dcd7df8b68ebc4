"""The runner, and the actor of each machine under that machine's name."""
