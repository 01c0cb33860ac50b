"""More waves in the binary: plan, finish each plan with a real compiler, and judge by that compiler's figures alone."""
