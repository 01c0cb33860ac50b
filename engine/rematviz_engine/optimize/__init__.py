"""More waves in the binary: plan, finish each plan with a real compiler, judge by its figures."""
