import { vi } from 'vitest';

/** Repeats assertions until they hold. Unlike `expect.poll`, it works in concurrent tests. */
export const eventually = (check) => vi.waitFor(check, { timeout: 45_000, interval: 100 });
