"""Looking inside any object, registered or not, and the maps and selectors that do so."""
