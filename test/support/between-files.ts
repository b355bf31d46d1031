// Test files share a process, so none may leave its stubs to the next.
import { afterAll, vi } from 'vitest';
import { forgetClock } from '../../src/drivers/clock.js';
import { log } from '../../src/drivers/log.js';

const { level } = log;
afterAll(() => {
  vi.useRealTimers().unstubAllEnvs().restoreAllMocks();
  log.level = level;
  forgetClock();
});
