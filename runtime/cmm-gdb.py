"""GDB commands for cmmc's green threads. Load them with `source cmm-gdb.py`.

Nothing here writes to the target. Every offset and constant comes from the program's own description of its runtime,
which cmmc writes as DWARF with or without -g.
"""
from __future__ import annotations

from collections.abc import Iterator

import gdb
import gdb.unwinder

PREFIX = "__cmm1_"
MOST_FRAMES = 50
NO_TYPES = (
    "The program does not describe its runtime. Give GDB a file whose debugging information has not been stripped, and "
    "use the script from `cmmc gdb-script` of the cmmc that built the image or libcmmrt.a."
)


def word(address: int) -> int:
    return int.from_bytes(gdb.selected_inferior().read_memory(address, 4), "little")


def address_of(name: str) -> int:
    """Of one of the runtime's symbols, or 0 if the program lacks it."""
    try:
        return int(gdb.parse_and_eval(f"&'{PREFIX}{name}'"))
    except gdb.error:
        return 0


def constant(name: str) -> int:
    symbol = gdb.lookup_static_symbol(PREFIX + name) or gdb.lookup_global_symbol(PREFIX + name)
    if symbol is None:
        raise gdb.GdbError(NO_TYPES)
    return int(symbol.value())


def field(structure: str, address: int, name: str) -> int:
    """A field of one of the runtime's structures."""
    try:
        pointer = gdb.lookup_type(PREFIX + structure).pointer()
    except gdb.error:
        raise gdb.GdbError(NO_TYPES) from None
    return int(gdb.Value(address).cast(pointer)[name])


def threads() -> Iterator[int]:
    """Each thread's record, found by walking the heap."""
    if not address_of("allocate"):
        return
    header_bytes, size_bits, kind_bits = map(constant, ("HEADER_BYTES", "SIZE_BITS", "KIND_BITS"))
    record_block, continuing = constant("RECORD_BLOCK"), set(map(constant, ("SUSPENDED", "RESUMED", "FINISHED")))
    block, spare = (field("Heap", address_of("heap"), name) for name in ("first_block", "spare"))
    while block and (header := word(block - header_bytes)) & size_bits:
        if header & kind_bits == record_block and block != spare and field("Thread", block, "state") not in continuing:
            yield block
        block += header & size_bits


def frames(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while frame is not None:
        yield frame
        try:
            frame = frame.older()
        except gdb.error:
            return


def active_contexts() -> list[int]:
    """The context block of each priority that runs or has been pre-empted, the most urgent first."""
    levels = address_of("levels")
    if not levels:
        return []
    size = gdb.lookup_type(PREFIX + "Level").sizeof
    contexts = (field("Level", levels + size * priority, "context") for priority in reversed(range(constant("LEVELS"))))
    return [context for context in contexts if context]


def current_threads(records: set[int]) -> list[int]:
    """The running thread, then those that it pre-empts.

    A runtime that keeps no list of context blocks has one, at the machine sp that the outermost procedure was entered with.
    """
    known = active_contexts()
    contexts = known or [entry_sp(frame) for frame in frames(gdb.newest_frame())][::-1]
    currents = [field("ContextBlock", context, "current") for context in contexts if context]
    return [thread for thread in currents if thread in records][: len(known) or 1]


def title(thread: int) -> str:
    record = gdb.Value(thread).cast(gdb.lookup_type(PREFIX + "Thread").pointer()).dereference()
    priority = int(record["flags"]["priority"]) if "flags" in record.type.keys() else 0
    return f"thread {thread:#x}" + (f" at priority {priority}" if priority else "")


def entry_sp(frame: gdb.Frame) -> int:
    sp = frame.read_register("sp")
    return 0 if sp.is_optimized_out else int(sp)


def procedure_at(address: int) -> str:
    block = gdb.block_for_pc(address & ~1)
    return block.function.name if block and block.function else hex(address)


def return_address(thread: int) -> int:
    """A thread whose wait was cut short has a detour on its stack, and the true address as its value."""
    address = word(field("Thread", thread, "saved_sp"))
    return field("Thread", thread, "value") if procedure_at(address) == "return_empty" else address


class Splice(gdb.unwinder.Unwinder):
    """While `thread` is set, makes that parked thread look like the caller of the innermost frame."""

    def __init__(self) -> None:
        super().__init__("cmm-threads")
        self.thread: int | None = None

    def __call__(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if self.thread is None or pending.level() != 0:
            return None
        sp, pc = pending.read_register("sp"), pending.read_register("pc")
        caller = pending.create_unwind_info(type("FrameId", (), {"sp": gdb.Value(0).cast(sp.type), "pc": pc}))
        saved_sp, resumes_at = field("Thread", self.thread, "saved_sp"), return_address(self.thread) & ~1
        registers = {"r7": saved_sp, "pc": resumes_at, "sp": int(sp), "xpsr": 1 << 24}
        for name, value in registers.items():
            caller.add_saved_register(name, gdb.Value(value).cast(pending.read_register(name).type))
        # GDB's own unwinder reads these, from a server that has them.
        for register in pending.architecture().registers():
            if register.name.startswith(("msp", "psp")):
                caller.add_saved_register(register.name, pending.read_register(register.name))
        return caller


def describe(frame: gdb.Frame) -> str:
    place = frame.find_sal()
    function = frame.function()
    parameters = [symbol for symbol in frame.block() if symbol.is_argument] if function else []
    arguments = ", ".join(f"{symbol.name}={symbol.value(frame)}" for symbol in parameters)
    where = f" at {place.symtab.filename}:{place.line}" if place.symtab and place.line else ""
    return f"{frame.name() or hex(frame.pc())} ({arguments}){where}"


def print_backtrace(innermost: gdb.Frame | None) -> None:
    for number, frame in enumerate(frames(innermost)):
        if number == MOST_FRAMES:
            print("  ...")
            return
        # A thread's first procedure returns to an entry of the runtime, which no call precedes.
        if number > 0 and frame.function() is None and frame.older() is None:
            return
        print(f"  #{number} {describe(frame)}")
        if frame.name() == "main":
            return


class CmmThreads(gdb.Command):
    """List the green threads, each with its backtrace."""

    def __init__(self) -> None:
        super().__init__("cmm-threads", gdb.COMMAND_STACK)
        self.splice = Splice()
        gdb.unwinder.register_unwinder(None, self.splice, replace=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        records = list(threads())
        if not records:
            print("No green threads.")
            return
        current = current_threads(set(records))
        for thread in records:
            if field("Thread", thread, "state") in map(constant, ("ENDED", "CLAIMED")):
                print(f"{title(thread)}: ended")
            elif thread in current[:1]:
                print(f"{title(thread)}: running")
                print_backtrace(gdb.newest_frame())
            elif thread in current:
                # Its registers are on the machine stack, and its record is stale.
                print(f"{title(thread)}: pre-empted")
            elif procedure_at(return_address(thread)) == "thread_start":
                first = word(field("Thread", thread, "limit"))
                print(f"{title(thread)}: yet to start {procedure_at(first)}")
            else:
                print(f"{title(thread)}: parked")
                self.print_parked(thread)

    def print_parked(self, thread: int) -> None:
        past_main = gdb.parameter("backtrace past-main")
        try:
            # The real innermost frame may be main's, where GDB would stop.
            gdb.execute("set backtrace past-main on")
            self.splice.thread = thread
            gdb.invalidate_cached_frames()
            print_backtrace(gdb.newest_frame().older())
        finally:
            gdb.execute(f"set backtrace past-main {'on' if past_main else 'off'}")
            self.splice.thread = None
            gdb.invalidate_cached_frames()


CmmThreads()
