"""The policy `best`: a search for the moves that gain the most, on true pressure."""
