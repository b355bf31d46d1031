# Temporal's worker needs glibc, so not Alpine.
FROM node:26-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-bookworm-slim
# The worker's native code takes its roots from the system, as it must for Temporal Cloud. The slurm guard needs Slurm's
# commands, and checks and installers need ssh.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates openssh-client slurm-client tini && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/deploy/compose deploy/compose
# A new volume takes its owner from the folder that it is mounted on.
RUN ln -s /app/dist/cli/main.js /usr/local/bin/mnme && install -d -o node -g node deploy/compose/state /var/lib/mnme
ENV XDG_STATE_HOME=/var/lib
USER node
# Something must reap the programs that mnme leaves running.
ENTRYPOINT ["tini", "--", "mnme"]
CMD ["--help"]
