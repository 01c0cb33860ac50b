"""What the switches and the fates are called."""

from rematviz_engine.remat.facts import Fate
from rematviz_engine.remat.stage_input import Switch

SWITCH_MEANINGS = {
    Switch.MULTI_USER: "PR 214725: several users in one region",
    Switch.MULTI_REGION: "PR 215598: users in several regions",
    Switch.MULTI_DEF: "PR 197580: a register built by several instructions",
    Switch.SOP2: "PR 187084: SOP2 opcodes are rematerializable",
    Switch.WHOLE_LOAD: "PR 225209: wide scalar loads are not narrowed",
    Switch.DEAD_SCC: "What-if: move an instruction that writes SCC to where SCC is dead",
    Switch.CHAINS: "What-if: copy unavailable inputs along with the register",
}

FATE_LABELS = {
    Fate.REJECTED: "rejected",
    Fate.REMATERIALIZED: "moved",
    Fate.ROLLED_BACK: "moved, then rolled back",
    Fate.OUTRANKED: "outranked",
    Fate.NOT_NEEDED: "goal already met",
    Fate.PLAN_DROPPED: "chosen, but the plan was dropped",
    Fate.NOT_CHOSEN: "not chosen",
    Fate.NOT_CONSIDERED: "not considered",
    Fate.COPY: "a copy",
    Fate.UNDEFINED: "never defined",
}


# Every code that a finding can have, by severity. A function that cannot be read has the code of
# its error.

FINDING_CODES = {
    "error": {
        "value-changed": "An operand reads another value, or other lanes, than it did before.",
        "missing-lanes": "A sub-register index does not exist in the class of the copy.",
        "wrong-bytes": "A narrowed load reads other bytes than the user needs.",
        "class-mismatch": "A copy or a narrowed load defines a register of the wrong bank or size.",
        "scc-clobbered": "A live SCC is overwritten, or its def is gone.",
        "physical-register-clobbered": "The same for another physical register.",
        "physical-input-changed": "A copy reads a physical register, or MODE, that has changed or is no longer live.",
        "unsafe-copy": "A copy repeats a side effect, or a load that is volatile or of memory that may change.",
        "different-instruction": "A copy is not the instruction that it stems from.",
        "instruction-changed": "CHECK lines add, drop or change an instruction, which the scheduler never does.",
        "flawed-output": "A replayed output has a wrong flag, other successors, or an order that no scheduler leaves.",
        "verifier-fails": "A compiler's verifier takes its scheduler's input, and refuses its output.",
        "copy-after-terminator": "A copy stands between a block's terminators.",
        "exec-changed": "A copy runs under another EXEC, and so writes other lanes than a user needs.",
        "temporal-divergence": "Lanes left a cycle on different trips, and a copy gives them all a later trip's value.",
        "copy-before-exec-restore": "A copy stands above the restore of EXEC that opens its block.",
        "gpr-indexing": "A copy, or its original, runs while S_SET_GPR_IDX_ON indexes its VGPRs.",
        "rollback-incomplete": "A rollback did not give the original instructions back.",
    },
    "warning": {
        "rollback-moved": "A rollback put a def at the end of its region, not in its old place.",
        "rollback-changed": "A rollback left a narrowed load.",
        "stale-live-ins": "LLVM counts registers that are no longer live.",
        "separate-peaks": "LLVM adds the peak of VGPR classes to that of av_* classes.",
        "bundle-miscount": "LLVM's count misses operands inside a bundle.",
        "unmarked-regions": "LLVM 20 has lost its record of some regions at the lowest occupancy, and overlooks them.",
        "pooled-banks": "LLVM 21 does not count a region as spilling until it is at twice the limit.",
        "occupancy-not-reached": "LLVM records an occupancy that the code does not reach.",
        "physical-registers": "Physical registers are live at the peak or cost waves, and are not in the pressure.",
        "callees-not-counted": "The function has calls, and no compiler has added its callees' registers.",
        "undefined-callee": "A callee is not in the module, so there are no final figures.",
        "half-registers": "Each 16-bit register counts as a whole one, although two can share a VGPR.",
        "dynamic-lds": "The launch sets the size of the LDS, which may lower the occupancy.",
        "not-built": "The compiler could not finish the function, so all figures are from before allocation.",
        "retargeted": "The code was not compiled for the chosen settings.",
        "unknown-opcode": "The modelled LLVM lacks an opcode, which is taken as not rematerializable.",
        "undefined-register": "A register is read but never defined.",
        "ssa-form": "The MIR still has PHIs, which the stage never sees.",
        "early-dump": "The dump was printed several passes above the scheduler.",
        "several-builds": "The dump has several compiles of one function, perhaps for different processors.",
        "hunks-left-out": "The patch changes functions that it does not show whole.",
        "unknown-feature": "A chosen feature is not one of LLVM's.",
        "other-run-line": "Another RUN line, or another command in the text, has another target or other flags.",
        "cannot-launch": "Not even one work-group of the kernel's declared size fits.",
        "stage-not-shown": "No llc repeats the schedule of the user's own build, so only its final order is shown.",
        "compiler-failed": "The compiler rejected the function, so the uploaded order is used.",
        "ir-replaced": "The compiler got a stub in place of IR with which it fails.",
        "compiler-disagrees": "The compiler and the policy move different registers.",
        "compiler-records-other": "The compiler's rescheduling led it to record another occupancy.",
        "reschedule-worse": "The compiler kept a reschedule that costs waves or spills more.",
        "log-disagrees": "The log's targets, counts or outcome are not the policy's.",
        "log-incomplete": "The log does not give the order at the stage's entry, or not all that the stage did.",
        "unmatched-instructions": "Some instructions of a before and an after have no match, and are not checked.",
    },
}
