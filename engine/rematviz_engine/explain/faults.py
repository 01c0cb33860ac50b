"""What the checker found, as a sentence."""

from rematviz_engine.checker import faults
from rematviz_engine.checker.faults import ByteRange, Cited, Fault, Read, Spread
from rematviz_engine.explain.text import Text, join, line, register, say, shortened

_SPREADS = {
    Spread.UNIFORM: "gives the whole wave one new value on each trip",
    Spread.LANES_THAT_ARE_ON: "can write it in a lane after that lane's last trip",
    Spread.LANES_THAT_ARE_OFF_TOO: "goes on writing it in the lanes that are off",
}
_WIDENED = (
    "{register} is computed with more lanes on, because it feeds a whole-wave or whole-quad operation. "
    "Once it is split into an original and a copy, one of them may lose those lanes."
)


def fault_message(fault: Fault) -> str:
    message = (
        _about_a_copy(fault)
        or _about_an_operand(fault)
        or _about_lanes(fault)
        or _about_an_original(fault)
    )
    if not message:
        raise TypeError(f"{type(fault).__name__} has no sentence")
    return message


def _cited(row: Cited) -> Text:
    return say("{opcode} at {line}", opcode=row.opcode, line=line(row.line))


def _copy_of(name: str, template: str, **fields: object) -> Text:
    return say(
        "The copy of {register} {fault}.", register=register(name), fault=say(template, **fields)
    )


def _difference(fault: faults.DifferentInstruction) -> str:
    in_copy, in_original = map(shortened, (fault.in_copy, fault.in_original))
    if in_copy and in_original:
        return f"has {in_copy} in place of {in_original}"
    return f"adds {in_copy}" if in_copy else f"lacks {in_original}"


def _about_a_copy(fault: Fault) -> str:
    match fault:
        case faults.DifferentInstruction():
            template = "is not the instruction of {line}: it {difference}"
            return _copy_of(
                fault.register, template, line=line(fault.line), difference=_difference(fault)
            )
        case faults.CopyInOtherClass():
            template = "has the class {of_copy}, where the original has {of_original}"
            return _copy_of(
                fault.register, template, of_copy=fault.of_copy, of_original=fault.of_original
            )
        case faults.ImpureCopy():
            return _copy_of(
                fault.register,
                "repeats {opcode}, which is not a pure operation",
                opcode=fault.opcode,
            )
        case faults.MemoryMayChange():
            return _copy_of(fault.register, "loads memory again that may have changed")
        case faults.OrderedLoad():
            return _copy_of(fault.register, "moves or repeats a volatile or atomic load")
        case faults.IndexingInForce(is_at_copy=True):
            return _copy_of(
                fault.register,
                "runs while {switch} has VGPR indexing on",
                switch=_cited(fault.switch),
            )
        case faults.IndexingInForce():
            template = "lacks the VGPR indexing that {switch} has on for the original"
            return _copy_of(fault.register, template, switch=_cited(fault.switch))
        case faults.PhysicalInputNotLive():
            template = "reads ${physical} in a block that it is not live into, so the allocator may have reused it"
            return _copy_of(fault.register, template, physical=fault.physical)
        case faults.CopyAfterTerminator():
            return _copy_of(
                fault.register, "follows the terminator of {line}", line=line(fault.terminator_line)
            )
        case faults.CopyClobbers():
            template = "overwrites ${physical}, which {reader} still reads"
            return _copy_of(
                fault.register, template, physical=fault.physical, reader=_cited(fault.reader)
            )
        case faults.PhysicalInputChanged():
            template = "reads ${physical}, which {writer} has changed"
            return _copy_of(
                fault.register, template, physical=fault.physical, writer=_cited(fault.writer)
            )
    return ""


def _reading(read: Read, template: str, **fields: object) -> Text:
    reader = _cited(read.reader)
    subject = say("The copy of {reader}", reader=reader) if read.by_copy else reader
    return join([subject, say(template, register=register(read.register), **fields)])


def _bytes(span: ByteRange) -> str:
    return f"bytes {span.first} to {span.last}"


def _about_an_operand(fault: Fault) -> str:
    match fault:
        case faults.ValueChanged():
            return _reading(fault.read, "no longer reads the same value of {register}.")
        case faults.InputRedefined():
            return _reading(
                fault.read,
                "reads {register} after {writer} has changed it.",
                writer=_cited(fault.writer),
            )
        case faults.WrongBytes():
            template = "needs {needed} of the memory that {register} loads, but gets {loaded}."
            return _reading(
                fault.read, template, needed=_bytes(fault.needed), loaded=_bytes(fault.loaded)
            )
        case faults.MissingLanes():
            return say(
                "{reader} reads {index} of {register}, but the copy {copy} is a {copy_class} and lacks those lanes.",
                reader=_cited(fault.reader),
                index=fault.index,
                register=register(fault.register),
                copy=register(fault.copy),
                copy_class=fault.copy_class,
            )
    return ""


def _about_lanes(fault: Fault) -> str:
    match fault:
        case faults.ExecChanged():
            return say(
                "{register} is recomputed after {writer} changed EXEC, and {reader} reads across lanes. "
                "The copy does not write the lanes that have been turned off, and the original did.",
                register=register(fault.register),
                writer=_cited(fault.writer),
                reader=_cited(fault.reader),
            )
        case faults.LanesOnAgain():
            template = "leaves out lanes that {writer} can turn on before {reader} reads them"
            return _copy_of(
                fault.register, template, writer=_cited(fault.writer), reader=_cited(fault.reader)
            )
        case faults.FirstLaneUnwritten():
            template = "writes nothing if no lane is on. {reader} then reads lane 0, which the original wrote"
            return _copy_of(fault.register, template, reader=_cited(fault.reader))
        case faults.LoadInMoreLanes():
            template = "also loads in lanes that were off at its original, and the load is not marked dereferenceable"
            return _copy_of(fault.register, template)
        case faults.NoLongerWidened():
            template = (
                f"{_WIDENED} {{reader}} can read lanes that are off, and then finds them unwritten."
            )
            return say(template, register=register(fault.register), reader=_cited(fault.reader))
        case faults.ResultNoLongerWidened():
            template = (
                f"{_WIDENED} Its result depends on which lanes are on, so the two can differ."
            )
            return say(template, register=register(fault.register))
        case faults.LanesOfAnotherDef():
            template = "also writes lanes that were off at its original, and that keep the value of {other}"
            return _copy_of(fault.register, template, other=_cited(fault.other))
        case faults.LanesLeftEarlier():
            return say(
                "Lanes can leave a cycle on different trips, each with its own {register}. "
                "The copy reads {input} again afterwards, but {writer} {how}{why}. "
                "So the lanes that left early get the value of a later trip.",
                register=register(fault.register),
                input=register(fault.input) if fault.input.startswith("%") else fault.input,
                writer=_cited(fault.writer),
                how=_SPREADS[fault.spread],
                why=say(", because it feeds {widener}", widener=_cited(fault.widener))
                if fault.widener
                else "",
            )
        case faults.CopyAboveExecRestore():
            template = (
                "stands above {restore}, which restores EXEC at the top of its block. "
                "The allocator may then spill before it, and lose the lanes that are still off"
            )
            return _copy_of(fault.register, template, restore=_cited(fault.restore))
    return ""


def _about_an_original(fault: Fault) -> str:
    match fault:
        case faults.WriterDeleted():
            return say(
                "{line} is gone, but {reader} reads the ${physical} that it wrote.",
                line=line(fault.line, "Line"),
                reader=_cited(fault.reader),
                physical=fault.physical,
            )
        case faults.ClassMismatch():
            return say(
                "{opcode} writes {dwords} dwords into {register}, a {register_class}.",
                opcode=fault.opcode,
                dwords=fault.dwords,
                register=register(fault.register),
                register_class=fault.register_class,
            )
        case faults.RollbackLostInstructions():
            return "The rollback did not give back the same instructions."
        case faults.RollbackLeftOperands():
            return say("{line} was not restored.", line=line(fault.line, "Line"))
        case faults.RollbackChangedOpcode():
            template = "The rollback left {opcode} where {line} had {original}."
            return say(
                template, opcode=fault.opcode, line=line(fault.line), original=fault.original_opcode
            )
        case faults.RollbackDisplaced():
            template = "The rollback put {line} at the end of its region, not in its old place."
            others = f"It did the same with {fault.others} more." if fault.others else ""
            return join([say(template, line=line(fault.line)), others])
    return ""
