import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/ui/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/ui/install.ts'],
    env: { MNME_LOG_LEVEL: process.env.MNME_LOG_LEVEL ?? 'silent' },
    testTimeout: 120_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 45_000, interval: 100 } },
  },
});
