"""Which of the compiler's passes made the pressure, and where two builds part."""
