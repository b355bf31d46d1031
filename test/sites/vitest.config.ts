import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/sites/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/sites/install.ts'],
    env: { MNME_LOG_LEVEL: process.env.MNME_LOG_LEVEL ?? 'silent' },
    testTimeout: 90_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    expect: { poll: { timeout: 60_000, interval: 200 } },
  },
});
