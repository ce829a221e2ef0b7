"""The commands that list ads, and the one that sends them. Rendering never touches a pool."""
