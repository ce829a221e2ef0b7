"""Who may talk to a personal pool."""

import json
import os
import subprocess
import tempfile
import time
from importlib import import_module
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.door import knock
from kuntur._pool.keys import create_keys
from kuntur._rpc.allowances import PER_USER
from kuntur._rpc.channels import MAX_MESSAGE_BYTES, Credentials, blocking_channel
from kuntur._rpc.identity import RULES, Identity, Role, Service
from kuntur._rpc.problems import Busy, from_status
from kuntur._rpc.tokens import Signer
from kuntur._submit.jobs import Cluster
from kuntur.v1.schedd_pb2 import WatchRequest
from kuntur.v1.schedd_pb2_grpc import ScheddStub
from tests.integration.pools import running_pool

_SERVED_BY = {"Collector": Service.COLLECTOR, "Membership": Service.COLLECTOR}
# Found from proto/ itself, so that a new file or method with no rule fails here.
DESCRIPTORS = {
    f"/{service.full_name}/{method.name}": method
    for file in sorted(Path(__file__).parents[2].glob("proto/kuntur/v1/*.proto"))
    for service in import_module(f"kuntur.v1.{file.stem}_pb2").DESCRIPTOR.services_by_name.values()
    for method in service.methods
    # No daemon serves it. test_executor.py tries its ticket.
    if service.name != "Tasks"
}
METHODS = [
    (_SERVED_BY.get(method.containing_service.name, Service.SCHEDD), path)
    for path, method in DESCRIPTORS.items()
]
HEALTH = [(service, "/grpc.health.v1.Health/Check") for service in Service]


def channel_to(pool, service):
    about = knock(pool.directory, service, 10)
    return blocking_channel(about["address"], Credentials(service, about["ca"].encode(), ""))


def status_of(pool, service, method, token, request=b""):
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with channel_to(pool, service) as channel:
        try:
            list(channel.stream_stream(method)(iter([request]), metadata=metadata, timeout=30))
        except grpc.RpcError as failure:
            return failure.code()
    return grpc.StatusCode.OK


def token_from(keys, service, roles, seconds=60):
    signer = Signer((keys / "signing.key").read_bytes())
    return signer.token(Identity("someone", frozenset(roles)), service, time.time() + seconds)


@pytest.mark.parametrize(("service", "method"), METHODS + HEALTH)
def test_every_call_needs_a_token_with_one_of_its_roles(pool, service, method):
    assert status_of(pool, service, method, "") == grpc.StatusCode.UNAUTHENTICATED
    for role in Role:
        token = token_from(pool.directory.keys, service, {role})
        # It is no message, so a role that is let in gets as far as being told that.
        status = status_of(pool, service, method, token, b"\xff" * (method in DESCRIPTORS))
        admitted = grpc.StatusCode.INVALID_ARGUMENT if method in DESCRIPTORS else grpc.StatusCode.OK
        assert status == (admitted if role in RULES[method] else grpc.StatusCode.PERMISSION_DENIED)


def test_an_execute_node_may_call_only_what_it_needs():
    assert {path.rpartition("/")[2] for path, roles in RULES.items() if Role.EXECUTE in roles} == {
        "Attach",
        "Control",
        "FetchInput",
        "DeliverOutput",
        "Host",
        "Renew",
    }


@pytest.mark.parametrize(("service", "method"), METHODS)
def test_every_call_refuses_an_oversized_message_and_the_daemon_serves_on(pool, service, method):
    token = token_from(pool.directory.keys, service, Role)
    assert (
        status_of(pool, service, method, token, bytes(MAX_MESSAGE_BYTES + 1)) != grpc.StatusCode.OK
    )
    assert status_of(pool, service, HEALTH[0][1], token) == grpc.StatusCode.OK


def test_a_user_with_too_many_calls_open_is_told_to_retry_and_others_get_in(pool):
    def call(name):
        signer = Signer((pool.directory.keys / "signing.key").read_bytes())
        token = signer.token(
            Identity(name, frozenset({Role.READ})), Service.SCHEDD, time.time() + 99
        )
        watch = ScheddStub(channel).Watch(
            WatchRequest(clusters=[10**9]), metadata=[("authorization", f"Bearer {token}")]
        )
        next(watch)
        return watch

    with channel_to(pool, Service.SCHEDD) as channel:
        held = [call("greedy") for _ in range(PER_USER)]
        with pytest.raises(grpc.RpcError) as failure:
            call("greedy")
        error = from_status(failure.value, "schedd")
        assert isinstance(error, Busy) and "busy" in error.cause and "retry" in error.remedy
        assert call("modest").is_active() and all(each.is_active() for each in held)


def test_a_token_must_be_this_pools_this_daemons_and_fresh(pool, tmp_path):
    create_keys(other := PoolDirectory(tmp_path))
    keys = pool.directory.keys
    for token in (
        "garbage",
        token_from(other.keys, Service.SCHEDD, Role),
        token_from(keys, Service.COLLECTOR, Role),
        token_from(keys, Service.SCHEDD, Role, seconds=-1),
    ):
        status = status_of(pool, Service.SCHEDD, "/kuntur.v1.Schedd/Query", token)
        assert status == grpc.StatusCode.UNAUTHENTICATED


def test_a_client_without_tls_gets_nowhere(pool):
    about = knock(pool.directory, "schedd", 10)
    metadata = [("authorization", f"Bearer {about['token']}")]
    channel = grpc.insecure_channel(about["address"], [("grpc.enable_http_proxy", 0)])
    with channel, pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary("/grpc.health.v1.Health/Check")(b"", metadata=metadata, timeout=30)
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("service", Service)
def test_health_and_reflection_answer_the_pools_user(pool, service):
    metadata = [("authorization", f"Bearer {knock(pool.directory, service, 10)['token']}")]
    with channel_to(pool, service) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), metadata=metadata
        )
        [listing] = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter([reflection_pb2.ServerReflectionRequest(list_services="")]), metadata=metadata
        )
    assert health.status == health.SERVING
    names = [each.name for each in listing.list_services_response.service]
    assert f"kuntur.v1.{service.title()}" in names


def held_job(**texts):
    return {"Cmd": '"/bin/true"', "Iwd": '"/"', "JobStatus": "5", **texts}


def test_the_owner_comes_from_the_token(pool):
    submit = pool.schedd.begin_submit()
    cluster = submit.new_cluster()
    with pytest.raises(KunturError, match="but you are"):
        submit.commit([Cluster(cluster, held_job(), [{}, {"owner": '"mallory"'}])])
    assert pool.queued(cluster) == []
    submit.commit([Cluster(cluster, held_job(Owner="undefined"), [{}])])
    assert pool.queued(cluster)[0].string("Owner") == pool.schedd.connection.about("user")


def test_a_repeated_submit_queues_once_and_a_cluster_cannot_be_borrowed(pool):
    submit = pool.schedd.begin_submit()
    clusters = [Cluster(submit.new_cluster(), held_job(), [{}, {}])]
    with pytest.raises(KunturError, match="not reserved"):
        pool.schedd.begin_submit().commit(clusters)
    submit.commit(clusters)
    pool.run("rm", f"{clusters[0].id}.0")
    submit.commit(clusters)
    assert [job.integer("ProcId") for job in pool.queued(clusters[0].id)] == [1]


_KNOCK = """
import socket, sys
door = socket.socket(socket.AF_UNIX)
door.connect(sys.argv[1])
print(door.makefile().readline())
"""


@pytest.mark.real
def test_another_local_user_can_neither_read_the_pool_nor_get_a_token():
    def as_nobody(*command):
        drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        return subprocess.run([*drop, *command], capture_output=True, text=True, cwd="/")

    with tempfile.TemporaryDirectory() as folder, running_pool(folder) as pool:
        for path in (folder, pool.path):
            os.chmod(path, 0o755)
        readable = as_nobody("find", pool.path, "-type", "f", "-readable").stdout.split()
        assert {Path(path).name for path in readable if "/bin/" not in path} == {
            "kuntur-pool",
            "master.pid",
        }
        for daemon in ("schedd", "collector"):
            door = pool.directory.run / f"{daemon}.sock"
            os.chmod(pool.directory.run, 0o700)
            assert "PermissionError" in as_nobody("/usr/bin/python3", "-c", _KNOCK, door).stderr
            # Even with the modes opened by mistake, the daemon asks the kernel who is there.
            os.chmod(pool.directory.run, 0o755)
            os.chmod(door, 0o777)
            answer = json.loads(as_nobody("/usr/bin/python3", "-c", _KNOCK, door).stdout)
            assert list(answer) == ["refused"]
