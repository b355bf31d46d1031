import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need more than Node, and have scripts of their own.
    exclude: ['test/stress/**', 'test/sites/**', 'test/ui/**'],
    globalSetup: ['test/support/global-setup.ts'],
    env: { MNME_LOG_LEVEL: process.env.MNME_LOG_LEVEL ?? 'silent' },
    testTimeout: 90_000,
    hookTimeout: 90_000,
    maxWorkers: 2,
    expect: { poll: { timeout: 45_000, interval: 50 } },
  },
});
