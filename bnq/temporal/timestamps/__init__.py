"""Logs whose rows carry times: how long a step is, and which step a time falls in."""
