"""The boundary refiner, which moves the boundaries of a first alignment to where they belong."""
