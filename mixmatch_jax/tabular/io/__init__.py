"""Table files as people save them."""
