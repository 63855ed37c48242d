"""What every analysis is made of, and what it is given. No torch."""
