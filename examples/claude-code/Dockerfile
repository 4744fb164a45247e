FROM node:22-slim
# To upgrade, change this and run `drover apply --build`.
ARG CLAUDE_CODE_VERSION=2.1.328
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/* \
 && npm install -g @anthropic-ai/claude-code@$CLAUDE_CODE_VERSION \
 && install -d -o node -g node /work /home/node/.claude
# The settings lie outside the volumes, so a new image brings its own.
COPY claude settings.json /opt/agent/
RUN chmod 755 /opt/agent/claude && chmod 644 /opt/agent/settings.json
ENV CLAUDE_CONFIG_DIR=/home/node/.claude DISABLE_AUTOUPDATER=1 PATH=/opt/agent:$PATH:/run/drover
USER node
WORKDIR /work
CMD ["sleep", "infinity"]
