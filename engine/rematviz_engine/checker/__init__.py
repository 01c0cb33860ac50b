"""Is this rewrite safe? Judged from the program alone: the function as it was, and as it is now.

An edit is safe when three things hold:

1. Each copy is the pure operation that it stems from, and disturbs nothing in its new place
   (`copies`).
2. Each operand that the edit can affect reads the value that it read before (`operands`). A copy
   counts as the def that it stems from, which 1 justifies once the copy's own operands pass too.
3. No deleted instruction wrote a physical register that is still read (`deletions`).

A rollback must also give the original instructions back (`rollbacks`).

The argument is about one lane of the wave. Of the other lanes it knows only that a convergent user
may read them, and it warns when EXEC has changed on the way to such a user.
"""
