"""How each measure is computed. None imports another, and `views` shows their results."""
