/** What must be stopped, in the reverse of the order in which it was started. */
export class Closers {
  private readonly stack: (() => unknown)[] = [];

  /** Starts several things. If one fails, those before it are stopped. */
  static async guard<T>(start: (closers: Closers) => Promise<T>): Promise<T> {
    const closers = new Closers();
    try {
      return await start(closers);
    } catch (error) {
      await closers.close();
      throw error;
    }
  }

  add(close: () => unknown): void {
    this.stack.push(close);
  }

  async close(): Promise<void> {
    for (let close = this.stack.pop(); close; close = this.stack.pop()) await close();
  }
}

export type Closable<Driver> = Driver & { close?(): void };
