"""Tables, harness logs and live experiments, turned into runs."""
