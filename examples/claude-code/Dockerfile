FROM node:22-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/* \
 && npm install -g @anthropic-ai/claude-code \
 && install -d -o node -g node /work /home/node/.claude
# Managed settings lie outside the volumes, so a new image brings its own.
COPY settings.json /etc/claude-code/managed-settings.json
ENV CLAUDE_CONFIG_DIR=/home/node/.claude PATH=$PATH:/run/drover
USER node
WORKDIR /work
CMD ["sleep", "infinity"]
