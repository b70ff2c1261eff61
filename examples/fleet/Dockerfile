# The agent's image. Build it in a folder that holds unspool's Debian package.
FROM debian:12-slim
COPY unspool_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/unspool_*.deb libbpf1 libcurl4 ca-certificates \
    && rm -r /tmp/unspool_*.deb /var/lib/apt/lists
ENTRYPOINT ["unspool"]
