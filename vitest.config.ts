import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These are slow or need more than Node, and have scripts of their own.
    exclude: ['test/system/**', 'test/stress/**', 'test/sites/**', 'test/ui/**'],
    globalSetup: ['test/support/global-setup.ts'],
    // Loading and warming up the SDKs anew for each file would cost a minute.
    isolate: false,
    setupFiles: ['test/support/between-files.ts'],
    env: { MNME_LOG_LEVEL: process.env.MNME_LOG_LEVEL ?? 'silent' },
    testTimeout: 90_000,
    hookTimeout: 90_000,
    maxWorkers: 2,
    expect: { poll: { timeout: 45_000, interval: 50 } },
  },
});
