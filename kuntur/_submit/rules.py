"""A job's ad is the union of what these rules give. Its custom attributes override them."""

from kuntur._submit import accounting, containers, custom, files, policy, program, resources, urls
from kuntur._submit.job import Rule

# These read only the submit file, so they can be tried before a cluster has a number.
TEXT_RULES: tuple[Rule, ...] = (
    program.kind,
    custom.unsupported_keys,
    program.arguments,
    program.environment,
    program.kill_signal,
    files.transfer_settings,
    files.checkpoints,
    urls.attributes,
    resources.requests,
    resources.retries,
    resources.matching,
    resources.lines,
    resources.preferences,
    accounting.attributes,
    policy.status,
    policy.priority,
    policy.labels,
    policy.notification,
    policy.limits,
    policy.conditions,
    policy.durations,
    policy.retries,
)

FILE_RULES: tuple[Rule, ...] = (
    files.folder,
    program.command,
    containers.attributes,
    files.inputs,
    files.log,
    files.stdout,
    files.stderr,
    files.outputs,
)
