"""A thin module per kind of DVC stage: read, call the library, write. `runner` calls them."""
