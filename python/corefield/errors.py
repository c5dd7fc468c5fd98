"""The exceptions that corefield raises."""


class Error(Exception):
    """The base of every exception that is corefield's own."""
