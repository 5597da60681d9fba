"""What runs inside the program's own process."""
