"""Following a real compiler: its instruction order, its log, or its output."""
