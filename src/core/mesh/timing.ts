export const DEFAULT_GRACE_SECONDS = 300;

/** How long the launch of a model may take. */
export const MODEL_START_MS = 15_000;

/** How long a planned stop waits between SIGTERM and SIGKILL. */
export const MODEL_STOP_MS = 30_000;

/** How long the warning of a planned stop holds. */
export const STOP_WARNING_MS = 60_000;

/** How long after the model's exit the planned stop that excuses it may arrive. */
export const STOP_AFTER_EXIT_MS = 10_000;

/** By this time a command that was sent to all ranks at once has reached each of them, or never will. */
export const ALL_RANKS_TOLD_MS = 30_000;

export interface Timing {
  /** The bound that both latches share. */
  graceMs: number;
  /** Between polls of the peers, the markers and the model. */
  roundMs: number;
  /** Between checks of the links and the network objects. */
  checkMs: number;
  /** Between the checks that also ask the verbs library for the active MTU. */
  fullCheckMs: number;
  peerTimeoutMs: number;
}

/** A short grace speeds the probes up with it, so that several always fit inside the bound. */
export function timingFor(graceMs: number): Timing {
  const checkMs = Math.min(5000, graceMs / 5);
  return {
    graceMs,
    roundMs: Math.min(1000, graceMs / 10),
    checkMs,
    fullCheckMs: 12 * checkMs,
    peerTimeoutMs: 2000,
  };
}

/** "4.2 s" */
export function formatSeconds(milliseconds: number): string {
  return `${Math.round(milliseconds / 100) / 10} s`;
}
