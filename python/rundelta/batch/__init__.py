"""Many comparisons at once: recomputing a store, and following its rates from run to run."""
