"""Which lines and variables of the author's answer for the registers, and why they are held."""
