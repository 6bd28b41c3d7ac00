-- About one in 256 of a column's values, chosen by their hashes, so that every run chooses the same.
list(DISTINCT hash({{value}})) FILTER (hash({{value}}) % 256 = 0)
