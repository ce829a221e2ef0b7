"""The commands that let machines and people into a shared pool, and put them out."""
