# From the repository's root: docker build -f deploy/Dockerfile -t REPOSITORY:0.1.0 .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
        cpio kmod mmdebstrap mtools xorriso zstd
COPY . /source
RUN python3 -m venv /opt/temper \
    && /opt/temper/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[otel]"
# The agent in the ISOs is always of the same release as the gateway that serves it.
RUN /opt/temper/bin/temper ramdisk build --output /agent.iso \
    && /opt/temper/bin/temper ramdisk build --architecture arm64 --output /agent-arm64.iso

FROM ${BASE}
# qemu-img converts images. ssh, and the user's entry in /etc/passwd, are for plays. git fetches playbooks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client python3 qemu-utils tini \
    && rm -r /var/lib/apt/lists/* \
    && groupadd --gid 65532 temper \
    && useradd --uid 65532 --gid 65532 --home-dir /tmp --no-create-home --no-log-init temper
COPY --from=build /opt/temper /opt/temper
COPY --from=build /agent.iso /agent-arm64.iso /usr/share/temper/
# Nothing is written but to /tmp, /dev/shm and the gateway's cache, so the root file system can be read-only.
ENV PATH=/opt/temper/bin:$PATH LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["tini", "--"]
CMD ["temper", "--help"]
