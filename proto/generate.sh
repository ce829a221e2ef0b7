#!/bin/sh
# Regenerates kuntur/v1/ from the .proto files. Needs the "dev" extra on PATH.
set -eu
cd "$(dirname "$0")/.."
rm -f kuntur/v1/*_pb2*
python -m grpc_tools.protoc --proto_path=proto \
    --python_out=. --grpc_python_out=. --mypy_out=quiet:. --mypy_grpc_out=quiet:. \
    proto/kuntur/v1/*.proto
# It defines no service.
rm kuntur/v1/common_pb2_grpc.*
