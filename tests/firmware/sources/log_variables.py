# Steps through main by instructions. For each frame that has a line, prints: procedure, line, and `name=value` for
# every variable that can be seen.
def log(frame):
    line = frame.find_sal().line
    if line and frame.function():
        values = [(symbol.name, symbol.value(frame)) for symbol in frame.block() if symbol.is_variable or symbol.is_argument]
        shown = [f"{name}={int(value)}" for name, value in values if not value.is_optimized_out]
        print("@", frame.name(), line, *shown)


gdb.execute("set suppress-cli-notifications on")
gdb.execute("set trust-readonly-sections on")
gdb.execute("break main")
gdb.execute("continue")
while gdb.newest_frame().name() != "stop":
    frame = gdb.newest_frame()
    log(frame)
    if frame.name() != "main" and frame.older():
        log(frame.older())
    gdb.execute("stepi", to_string=True)
