system: Build it.
launcher: slrum
