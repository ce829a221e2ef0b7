"""How a folder gets good keys again, which depends on what it is to its pool."""

from kuntur._pool.directory import PoolDirectory
from kuntur._pool.membership import Kind, Membership

NEW_POOL = "start a pool in a new folder, which every member must join afresh"


def rejoin(pool: PoolDirectory, member: Membership) -> str:
    join = f"run the line that it prints, with --dir {pool.path}"
    if member.kind is Kind.USER:
        invite = f"ask the admin for `kuntur invite --user {member.name}`"
        return f"move {pool.keys} aside, {invite}, and {join}"
    return (
        f"stop this node and move {pool.keys} aside; have the admin run `kuntur token revoke "
        f"{member.name}`, if it is not revoked, and `kuntur invite --{member.kind}`; and {join}"
    )


def new_keys(pool: PoolDirectory, membership: Membership | None, file: str) -> str:
    """What to do without a good copy of the file."""
    if membership is None:
        return f"stop the pool, move {pool.keys} aside, and start it, which makes new keys"
    if membership.kind is not Kind.MANAGER:
        return rejoin(pool, membership)
    if file.startswith(("ca.", "grants.")):
        return NEW_POOL
    return f"while the collector runs, run `{pool.command('token renew')}`, which keeps the members"
