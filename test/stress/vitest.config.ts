import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: { ...base.test, include: ['test/stress/*.test.ts'], exclude: [], testTimeout: 1_200_000, maxWorkers: 1 },
});
