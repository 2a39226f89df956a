# Hermes as its makers' image runs it: s6 is process 1, and Hermes's own code gives s6 the gateway to supervise.
# Debian has no s6-overlay, so `init` and `rc.init` do its part.
FROM packages/hermes
COPY init rc.init /
COPY main-wrapper.sh /opt/hermes/docker/
RUN mkdir /command && ln -s /usr/bin/s6-* /command && printf '#!/bin/sh\nexec "$@"\n' >/command/with-contenv \
    && chmod +x /command/with-contenv && echo docker >/opt/hermes/.install_method
ENV HERMES_HOME=/opt/data HERMES_WRITE_SAFE_ROOT=/opt/data HERMES_DISABLE_LAZY_INSTALLS=1 \
    PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 PATH=/opt/hermes/.venv/bin:/usr/sbin:/usr/bin
VOLUME /opt/data
ENTRYPOINT ["/init", "/opt/hermes/docker/main-wrapper.sh"]
