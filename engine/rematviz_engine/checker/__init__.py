"""Is this rewrite safe? Judged from the program alone: the function as it was, and as it is now.

A wave runs one instruction at a time along the control-flow graph. An SGPR, a lane mask, SCC and
MODE are *uniform*: they hold one value for the whole wave. A vector register holds one for each
lane, and an ordinary instruction writes only the lanes that EXEC has on.

First, for the wave as a whole:

1. Each copy is the pure operation that it stems from, and disturbs nothing in its new place
   (`copies`). No hidden state that it depends on, such as MODE, has changed on the way (`state`).
   A carry in SCC or VCC comes from a copy of the instruction that gave it (`flags`).
2. Each operand that the edit can affect is reached by the defs that reached it before, and none of
   them has run again since the original did (`operands`). A copy counts as its original.
3. No deleted instruction wrote a physical register that is still read (`deletions`).

So a copy sees the inputs that its original saw when it last ran. That settles a uniform result,
and each lane of a vector result that was on both then and now. For the other lanes (`lanes`):

4. A lane that is on at the copy, but was off when the original last ran, has its value from an
   earlier trip round a cycle. Since that trip no input may have changed *in that lane*. A uniform
   input changes in all lanes, and so does a vector one whose def ignores EXEC (`across_lanes`).
   Nor may that lane owe its value to another def, which ran under another EXEC. A load must be
   known not to fault there.
5. A lane that is off at the copy is not written. So it must be off at each user, and no user may
   read a lane that is off, even through a COPY or under an empty EXEC (`empty_exec`), unless the
   original left that lane unwritten too. What feeds a whole-wave operation or a sample runs with
   more lanes on; no other user may depend on that.
6. The copy does not stand above a block's restore of EXEC, since the allocator would then spill
   there with lanes off.

Which lanes can be on where comes from following one lane through every change of EXEC
(`divergence`). That needs no notion of a loop, so it holds for any cycle. A change that it does not
understand may turn the lane on or off, so what cannot be proved safe does not pass.

Three things are taken on trust, as LLVM takes them: that a lane which no def has written may hold
anything, that inline asm reads other lanes only if it is marked convergent, and that a call leaves
EXEC and MODE as it found them.

A rollback must also give the original instructions back (`rollbacks`).
"""
