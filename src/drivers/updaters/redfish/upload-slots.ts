/** Bounds the uploads in flight. Those that wait go in the order in which they came. */
export class UploadSlots {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(slots: number) {
    this.#free = slots;
  }

  /** Resolves with the way to give the slot back, or with nothing if none came free in time. */
  take(patienceMs: number): Promise<(() => void) | undefined> {
    return new Promise((resolve) => {
      const grant = (): void => {
        clearTimeout(timer);
        this.#waiting.delete(grant);
        this.#free--;
        resolve(() => this.#giveBack());
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(grant);
        resolve(undefined);
      }, patienceMs);
      if (this.#free > 0) grant();
      else this.#waiting.add(grant);
    });
  }

  #giveBack(): void {
    this.#free++;
    const [next] = this.#waiting;
    next?.();
  }
}
