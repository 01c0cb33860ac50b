"""LLVM 24's stage: score the candidates, move the best in rounds, recount, then keep or roll back."""
