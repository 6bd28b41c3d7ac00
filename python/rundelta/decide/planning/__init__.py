"""How many episodes the verdict needs to catch a change, and what a given number can catch."""
