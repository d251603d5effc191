"""Read backends' sources: tokens, functions, classes, and the hooks that they implement."""
