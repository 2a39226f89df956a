# OpenClaw as its makers' image runs it: under tini, as the user `node`.
FROM packages/openclaw
ENV NODE_ENV=production PATH=/usr/local/bin:/usr/bin
USER node
WORKDIR /app
ENTRYPOINT ["tini", "-s", "--"]
CMD ["node", "openclaw.mjs", "gateway"]
