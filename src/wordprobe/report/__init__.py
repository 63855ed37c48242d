"""Results become cells; cells become tables, figures and a page."""
