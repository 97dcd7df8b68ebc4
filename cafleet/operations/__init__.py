"""The API. Each operation takes a `Caller`, decides what it may do, and returns a typed result.

The command line and the dashboard only parse, call one of these, and print. An operation that is
`async` touches a pane or waits. The modules of the others never import trio.
"""
