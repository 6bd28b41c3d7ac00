"""The only code that touches episodes: SQL over runs, or a table of counts, gives a `Study`."""
