"""Python imports this as it starts, so every process of an emulated command has the card."""

import os
import traceback

try:
    from emulator.process import start

    start()
except Exception:  # Python would go on without the card, and `auto` would then take the CPU
    traceback.print_exc()
    os._exit(1)
