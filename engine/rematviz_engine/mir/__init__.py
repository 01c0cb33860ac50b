"""MIR text: finding functions in it, parsing them, printing them back."""
