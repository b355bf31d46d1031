import { defineConfig } from 'vitest/config';

const shared = {
  env: { MNME_LOG_LEVEL: process.env.MNME_LOG_LEVEL ?? 'silent' },
  testTimeout: 90_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000, interval: 200 } },
};
const onNewerSlurm = { ...shared, env: { ...shared.env, TEST_SLURM: '24.11' } };

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts', 'test/sites/install.ts'],
    maxWorkers: 2,
    projects: [
      { test: { ...shared, name: 'sites', include: ['test/sites/**/*.test.ts'] } },
      { test: { ...onNewerSlurm, name: 'Slurm 24.11', include: ['test/sites/slurm-*.test.ts'] } },
    ],
  },
});
