"""A user's measure: how its code is loaded, and the view that any `Scores` get."""
