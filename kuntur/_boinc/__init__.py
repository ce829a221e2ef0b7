"""BOINC's side of things: its XML, its client's folder and GUI RPC, and a project's protocol."""
