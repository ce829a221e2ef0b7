# One image for every kind of node. See docs/docker.md.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

# Volumes take their owners and modes from the folders that are made here.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        boinc-client ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && useradd --create-home --shell /bin/bash submitter \
    && install -d -m 700 /invitations/execute /invitations/submit \
    && install -d -m 700 -o boinc -g boinc /var/lib/kuntur-boinc

# The dependencies have a layer of their own, which a change to the source leaves alone.
COPY pyproject.toml constraints.txt /usr/src/kuntur/
RUN cd /usr/src/kuntur \
    && python3 -m venv /opt/kuntur \
    && python3 -c 'import sys, tomllib; p = tomllib.load(sys.stdin.buffer); \
print(*p["build-system"]["requires"], *p["project"]["dependencies"], sep="\n")' <pyproject.toml \
        | /opt/kuntur/bin/pip install --no-cache-dir -c constraints.txt -r /dev/stdin

# Other users must be able to read all of it, whatever umask the checkout was made with.
COPY . /usr/src/kuntur/
RUN cd /usr/src/kuntur \
    && chmod -R a+rX . \
    && /opt/kuntur/bin/pip install --no-cache-dir --no-deps --no-build-isolation . \
    && rm -rf build ./*.egg-info \
    && ln -s /opt/kuntur/bin/kuntur "$PWD"/docker/bin/* /usr/local/bin/

# A pool keeps the condor_* names there.
ENV PATH=$PATH:/var/lib/kuntur/bin
