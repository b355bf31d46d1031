import { Refusal } from '../core/refusal.js';

const AT_ONCE = 3;
/** Half of a call's time, which leaves the other half for Temporal. */
const WAIT_MS_MAX = 10_000;
/** Workers with time to spare take an operation up within this. */
const PROMPT_MS = 100;
const REST_MS_MAX = 2000;
/** A script's batch of this size is no flood, and rests would only get its last requests refused. */
const BATCH = 50;

/** A slow take-up means that the workers are busy with work that holds nodes, so new arrivals leave them most of the time. */
export function restAfterMs(tookMs: number, inARow: number): number {
  return inARow <= BATCH ? 0 : Math.min(Math.max(0, 6 * (tookMs - PROMPT_MS)), REST_MS_MAX);
}

/**
 * Lets new operations in only as fast as the workers take them up. Temporal would accept them ten times as fast, and
 * then serve them in turn with the operations that hold nodes, which a burst would stall for minutes.
 */
export class Intake {
  private free = AT_ONCE;
  /** How many have come in since every place was last free. */
  private inARow = 0;
  private readonly waiting = new Set<() => void>();

  /** Resolves as soon as `start` has. Its place is free again only after `takenUp`, and a rest if that was slow. */
  async admit(start: () => Promise<void>, takenUp: () => Promise<unknown>): Promise<void> {
    if (this.free === AT_ONCE) this.inARow = 0;
    await this.enter();
    const inARow = ++this.inARow;
    const [startedAt, started] = [Date.now(), start()];
    const leave = (): void => this.leave();
    const rest = (): unknown => setTimeout(leave, restAfterMs(Date.now() - startedAt, inARow)).unref();
    started.then(takenUp).then(rest, leave);
    return started;
  }

  private enter(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.free > 0) {
        this.free--;
        return resolve();
      }
      const wake = (): void => {
        clearTimeout(patience);
        resolve();
      };
      const patience = setTimeout(() => {
        this.waiting.delete(wake);
        reject(
          new Refusal('RESOURCE_EXHAUSTED', 'too many requests are arriving; nothing was stored, so send it again'),
        );
      }, WAIT_MS_MAX);
      this.waiting.add(wake);
    });
  }

  private leave(): void {
    const [next] = this.waiting;
    if (!next) return void this.free++;
    this.waiting.delete(next);
    next();
  }
}
