import { messageOf } from '../core/text.js';

export const EXIT = {
  ok: 0,
  /** An operation failed, or something else went wrong. */
  failed: 1,
  /** The command line or the request was refused. */
  refused: 2,
  held: 3,
  cancelled: 4,
  /** The API, or something behind it, could not be reached. A request is safe to repeat only with its token. */
  unavailable: 5,
} as const;

export class ExitError extends Error {
  constructor(
    readonly exitCode: number,
    message: string,
    /** The name of a gRPC status, which scripts may rely on. */
    readonly code = exitCode === EXIT.refused
      ? 'INVALID_ARGUMENT'
      : exitCode === EXIT.unavailable
        ? 'UNAVAILABLE'
        : 'UNKNOWN',
  ) {
    super(message);
  }
}

export function refused(message: string, code?: string): ExitError {
  return new ExitError(EXIT.refused, message, code);
}

export function orRefused<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw refused(messageOf(error));
  }
}

export function exitCodeOf(state: string | undefined): number {
  if (state === 'Failed') return EXIT.failed;
  if (state === 'Held') return EXIT.held;
  return state === 'Cancelled' ? EXIT.cancelled : EXIT.ok;
}
