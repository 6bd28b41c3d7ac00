"""Tables and harness logs, turned into runs."""
